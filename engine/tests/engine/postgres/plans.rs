//! No statement reads more as the store grows, whatever the planner believed when it made its plan.

use tollgate_fakes::postgres::Cluster;

use super::*;

const PAY: Gated<u64, u64> = Activity::once("pay").gated();
const CHILD: Workflow<u64, u64> = Workflow::new("child");
const PARENT: Workflow<(), u64> = Workflow::new("parent");
const GO: Signal<String> = Signal::new("go");

/// Other people's work, in every table: finished runs, a backlog on another queue, and a long line for one key.
const CROWD: &str = "
    CREATE TEMP TABLE ids AS SELECT n, '00000000-0000-7000-8000-' || lpad(n::text, 12, '0') AS id FROM generate_series(1, 20000) n;
    INSERT INTO tollgate.runs (id, workflow, version, key, parent, state, route, due, epoch, last_seq, head, created_at, updated_at, salt)
        SELECT id, 'child', '', id, id, CASE n % 2 WHEN 0 THEN 'complete' ELSE 'initialised' END,
            E'background\\t0\\telsewhere\\tchild\\t\\t', CASE n % 2 WHEN 1 THEN n END, 0, 1, '', 0, 0, '' FROM ids;
    INSERT INTO tollgate.events (run_id, seq, body, entry_hash) SELECT id, 1, '', '' FROM ids;
    INSERT INTO tollgate.evidence SELECT id, '', '' FROM ids;
    INSERT INTO tollgate.inbox SELECT id, 1, '' FROM ids;
    INSERT INTO tollgate.mail_keys SELECT id, '' FROM ids;
    INSERT INTO tollgate.gates (id, run_id, op, action, opened_at, proposal) SELECT id, id, 1, '', 0, '' FROM ids;
    INSERT INTO tollgate.watches SELECT id, 1, id FROM ids;
    INSERT INTO tollgate.labels SELECT id, 'n', id FROM ids;
    INSERT INTO tollgate.limits SELECT id FROM ids;
    INSERT INTO tollgate.permits SELECT id, 1, 1, 'crowded', FALSE, n, 0 FROM ids";

/// The statements that touch many pages, by their calls and rows. A scan of any index above is 100 or more. Each write
/// is allowed the pages on its way down an index, since a statement of several parts does not count the rows it writes.
const GREEDY: &str = "
    SELECT pages, query FROM pg_stat_statements,
        LATERAL (SELECT (shared_blks_hit + shared_blks_read - 3 * wal_records) / greatest(calls, rows)) AS each (pages)
    WHERE query LIKE '%tollgate.%' AND pages > 70";

fn everything() -> Registry {
    let child = async |ctx: Context, n: u64| {
        ctx.label("n", n.to_string())?;
        let call = ctx.call(DOUBLE, &n).limit(Limit::concurrency("one", 1));
        let n = call.limit(Limit::rate("rate", 1000, 1.seconds())).await?;
        match ctx.propose(PAY, &n).await? {
            Decision::Approved(action) => ctx.execute(action).await,
            Decision::Declined { .. } => Ok(0),
        }
    };
    let parent = async |ctx: Context, ()| {
        let keyed = |n: u64| Start::new().key(n.to_string()).restart(Restart::IfEnded);
        let paid = try_join_all((1..=2).map(|n| ctx.child_with(CHILD, &n, keyed(n)))).await?;
        ctx.signal(GO).await?;
        Ok(paid.iter().sum())
    };
    registry().activity(PAY, async |_, n| Ok(n)).workflow(CHILD, child).workflow(PARENT, parent)
}

async fn exercise(worker: &Worker) -> Result<()> {
    let client = Client::new(worker.client().store());
    let run = client.start(PARENT, &()).await?.id();
    client.settled(run).await?;
    client.pause(run).await?;
    client.resume(run).await?;
    worker.until_idle().await?;
    let gates = client.gates(&GateFilter { run: Some(run), ..Default::default() }).await?;
    client.approve(gates[0].gate_id).await?;
    client.signal_once(run, GO, &"x".repeat(20_000), "once").await?;
    client.abort(gates[1].run_id).await?;
    client.settled(run).await?;
    assert!(client.verify(run).await?.ok);
    client.workers().await?;
    client.start(EIGHTFOLD, &1).await?.result().await.map(drop)
}

#[tokio::test]
async fn no_statement_reads_more_as_the_store_grows() -> Result<()> {
    let mut greedy = Vec::new();
    for is_analysed_when_small in [false, true] {
        let settings = ["shared_preload_libraries=pg_stat_statements", "autovacuum=off"];
        let Some(cluster) = Cluster::new(&settings) else { return Ok(()) };
        cluster.sql("CREATE EXTENSION pg_stat_statements");
        let worker = Worker::start(&Store::open(&cluster.url()).await?, everything()).await?;
        if is_analysed_when_small {
            cluster.sql("VACUUM ANALYZE");
        }
        exercise(&worker).await?;
        for change in [CROWD, "ANALYZE"] {
            cluster.sql(&format!("{change}; SELECT pg_stat_statements_reset()"));
            exercise(&worker).await?;
            let found = Some(cluster.sql(GREEDY)).filter(|found| !found.is_empty());
            greedy.extend(
                found.map(|found| format!("after {change:.20} ({is_analysed_when_small}):\n{found}")),
            );
        }
    }
    assert!(greedy.is_empty(), "{}", greedy.join("\n"));
    Ok(())
}

/// Statistics in which all runs are alike say that any walk of the table will find a match at once.
#[tokio::test]
async fn a_list_of_rare_runs_reads_few_when_all_the_rest_are_alike() -> Result<()> {
    let settings = ["shared_preload_libraries=pg_stat_statements", "autovacuum=off"];
    let Some(cluster) = Cluster::new(&settings) else { return Ok(()) };
    let client = Client::new(&Store::open(&cluster.url()).await?).with_registry(everything());
    cluster.sql(&format!("{CROWD}; UPDATE tollgate.runs SET state = 'failed', parent = 'one'"));
    cluster.sql("CREATE EXTENSION pg_stat_statements; CLUSTER tollgate.runs USING runs_pkey; ANALYZE");
    let run = client.start(PARENT, &()).await?.id();
    cluster.sql("SELECT pg_stat_statements_reset()");
    for (filter, count) in [
        (RunFilter { workflow: Some("parent".into()), ..Default::default() }, 1),
        (RunFilter { open: true, ..Default::default() }, 1),
        (RunFilter { state: Some(RunState::Complete), ..Default::default() }, 0),
        (RunFilter { parent: Some(run), ..Default::default() }, 0),
    ] {
        assert_eq!(client.runs(&filter).await?.len(), count);
    }
    assert_eq!(cluster.sql(GREEDY), "");
    Ok(())
}

/// Statistics with no open gate say that the index of open gates costs nothing to read.
#[tokio::test]
async fn a_status_reads_few_gates_when_many_have_just_opened() -> Result<()> {
    let settings = ["shared_preload_libraries=pg_stat_statements", "autovacuum=off"];
    let Some(cluster) = Cluster::new(&settings) else { return Ok(()) };
    let worker = Worker::start(&Store::open(&cluster.url()).await?, everything()).await?;
    cluster.sql(&format!("{CROWD}; UPDATE tollgate.gates SET state = 'approved'"));
    cluster.sql("CREATE EXTENSION pg_stat_statements; CLUSTER tollgate.gates USING gates_pkey; ANALYZE");
    cluster.sql("UPDATE tollgate.gates SET state = 'open'");
    let run = worker.client().start(CHILD, &1).await?.id();
    worker.until_idle().await?;
    cluster.sql("SELECT pg_stat_statements_reset()");
    assert_eq!(worker.client().status(run).await?.state, RunState::AwaitingApproval);
    assert_eq!(cluster.sql(GREEDY), "");
    Ok(())
}
