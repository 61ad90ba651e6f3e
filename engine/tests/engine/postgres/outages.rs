//! Restarts, lost connections, lost replies, lost notifications and abandoned calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::Poll;

use sqlx::{Connection, Executor, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tollgate_fakes::postgres::{Cluster, database};

use super::*;
use crate::support::{Rig, refused, until};
use crate::workers::{self, STEPS, other_worker, start};

const OURS: &str =
    "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'tollgate'";

async fn on_postgres(test: impl AsyncFnOnce(&mut Rig) -> Result<()>) {
    if let Some(rig) = Rig::postgres().await {
        rig.test(test).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_ride_out_a_crash_of_the_database_that_outlasts_their_leases() -> Result<()> {
    let Some(mut cluster) = Cluster::new(&[]) else { return Ok(()) };
    let (entered, open) = (watch::Sender::new(0), watch::Sender::new(false));
    let holding = Registry::new().state((entered.clone(), open.clone())).activity(DOUBLE, async |ctx, n| {
        let (entered, open) = ctx.state::<(watch::Sender<i32>, watch::Sender<bool>)>()?;
        entered.send_modify(|count| *count += 1);
        open.subscribe().wait_for(|open| *open).await?;
        Ok(n * 2)
    });
    let holding = holding.workflow(EIGHTFOLD, async |ctx, n| ctx.call(DOUBLE, &(n * 4)).await);
    // The shortest lease that gets the longest last chance, two seconds, once the database is back.
    let options = WorkerOptions {
        lease: 8.seconds(),
        background: Capacity { runs: 5, activities: 5 },
        ..Default::default()
    };
    let start = async |_| {
        Worker::start_with(&Store::open(&cluster.url()).await?, holding.clone(), options.clone()).await
    };
    let workers = try_join_all((0..3).map(start)).await?;
    let (client, ids) = (Client::new(&Store::open(&cluster.url()).await?), || workers.iter().map(Worker::id));
    let (before, runs): (Vec<_>, _) = (ids().collect(), start_many(&client, EIGHTFOLD, 0..30).await?);
    entered.subscribe().wait_for(|count| *count == 15).await.unwrap();

    cluster.kill();
    refused(Store::open(&cluster.url()).await, ErrorCode::StoreUnavailable, "Connection refused");
    open.send_replace(true);
    tokio::time::sleep(options.lease).await;
    cluster.start();
    workers[0].until_idle().await?;
    for (run, n) in runs.into_iter().zip(0..) {
        assert_eq!(client.result::<u64>(run).await?, n * 8);
    }
    assert_eq!((*entered.borrow(), ids().collect()), (30, before));
    Ok(())
}

/// Passes connections on to `server`. While `cuts` is above zero, it hangs up in place of every few replies that
/// report a write done.
async fn lossy_proxy(server: String, cuts: Arc<AtomicU32>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, writes) = (listener.local_addr().unwrap().to_string(), Arc::new(AtomicU32::new(0)));
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, cuts, writes) =
                (TcpStream::connect(&server).await.unwrap(), cuts.clone(), writes.clone());
            near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
            tokio::spawn(async move {
                let ((mut from_near, mut to_near), (mut from_far, mut to_far)) = (near.split(), far.split());
                let replies = async {
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(length @ 1..) = from_far.read(&mut buffer).await {
                        let reply = String::from_utf8_lossy(&buffer[..length]);
                        // Claims and commits answer with runs' ids, which are the only text with a version 7 in it.
                        let is_write =
                            reply.contains("COMMIT") || (reply.contains("-7") && reply.contains("SELECT"));
                        let is_cut = is_write
                            && writes.fetch_add(1, SeqCst) % 3 == 0
                            && cuts.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
                        if is_cut || to_near.write_all(&buffer[..length]).await.is_err() {
                            break;
                        }
                    }
                };
                tokio::select! { _ = tokio::io::copy(&mut from_near, &mut to_far) => {}, () = replies => {} }
            });
        }
    });
    address
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_is_neither_repeated_nor_doubted() -> Result<()> {
    let Some(database) = database() else { return Ok(()) };
    let (server, cuts) = (database.url().split(['@', '/']).nth(3).unwrap(), Arc::new(AtomicU32::new(0)));
    let url = database.url().replace(server, &lossy_proxy(server.to_owned(), cuts.clone()).await);
    // A claim whose reply is lost counts as a crash, and every cut may fall on the claims of one run.
    let options = WorkerOptions { max_crashes: 13, ..Default::default() };
    let worker = Worker::start_with(&Store::open(&url).await?, registry(), options).await?;
    let client = Client::new(&Store::open(database.url()).await?);
    cuts.store(12, SeqCst);
    while cuts.load(SeqCst) > 0 {
        for run in start_many(&client, EIGHTFOLD, [1; 10]).await? {
            assert_eq!(client.settled(run).await?.state, RunState::Complete);
            let kinds: Vec<_> = client.timeline(run).await?.into_iter().map(|entry| entry.kind).collect();
            assert_eq!(kinds.iter().filter(|kind| *kind == "activity_started").count(), 3, "{kinds:?}");
        }
    }
    assert!(client.verify_all().await?.ok);
    drop(worker);
    Ok(())
}

#[tokio::test]
async fn a_signal_whose_reply_is_lost_arrives_at_most_once() -> Result<()> {
    let Some(database) = database() else { return Ok(()) };
    let (server, cuts) = (database.url().split(['@', '/']).nth(3).unwrap(), Arc::new(AtomicU32::new(0)));
    let url = database.url().replace(server, &lossy_proxy(server.to_owned(), cuts.clone()).await);
    let client = Client::new(&Store::open(&url).await?);
    let (run, mut sent) = (client.start(EIGHTFOLD, &1).await?.id(), 0);
    cuts.store(12, SeqCst);
    while cuts.load(SeqCst) > 0 {
        join_all((sent..sent + 10).map(async |n: u32| client.signal(run, Signal::new("n"), &n).await)).await;
        sent += 10;
    }
    let repeats = "SELECT count(*) - count(DISTINCT payload), count(*) > 0 FROM tollgate.inbox";
    assert_eq!(database.sql(repeats).trim(), "0|t");
    Ok(())
}

#[tokio::test]
async fn recovery_goes_on_though_connections_keep_dropping() {
    on_postgres(async |rig| {
        rig.install(workers::registry());
        let doomed = other_worker(rig).await?;
        start_many(&rig.client, STEPS, vec!["hold b".to_owned(); 50]).await?;
        rig.acted(50).await;
        drop(doomed);
        let _heir = other_worker(rig).await?;
        rig.execute("DELETE FROM tollgate.workers WHERE id = (SELECT min(id) FROM tollgate.workers)").await;
        rig.release("hold");
        let complete = "SELECT count(*) FROM tollgate.runs WHERE state = 'complete'";
        until(async || Ok(rig.number("SELECT max(crashes + epoch) FROM tollgate.runs").await > 1)).await?;
        for _ in 0..20 {
            rig.execute(&format!("SELECT pg_terminate_backend(pid), pg_sleep(0.002) {OURS}")).await;
        }
        until(async || Ok(rig.number(complete).await == 50)).await?;
        until(async || Ok(rig.client.workers().await.is_ok())).await
    })
    .await;
}

#[tokio::test]
async fn another_process_is_woken_by_notification_and_by_the_poll_if_that_is_lost() {
    on_postgres(async |rig| {
        rig.install(workers::registry());
        let _worker = other_worker(rig).await?;
        let listeners = format!("{OURS} AND query LIKE 'LISTEN%'");
        let is_listening = async || Ok(rig.number(&format!("SELECT count(*) {listeners}")).await == 1);
        until(&is_listening).await?;
        rig.execute(&format!("SELECT pg_terminate_backend(pid, 5000) {listeners}")).await;
        start(rig, "in-the-gap", Start::new()).await?;
        rig.acted(1).await;
        until(&is_listening).await?;

        if std::env::var_os("TOLLGATE_TEST_NO_NOTIFY").is_none() {
            let mut listener = sqlx::postgres::PgListener::connect(&rig.location).await.unwrap();
            listener.listen("tollgate").await.unwrap();
            start(rig, "announced", Start::new().queue("nobody's")).await?;
            listener.recv().await.unwrap();
            rig.execute("ALTER FUNCTION pg_notify RENAME TO broken").await;
        }
        rig.client.result(start(rig, "unannounced", Start::new()).await?).await
    })
    .await;
}

#[tokio::test]
async fn a_claim_that_is_held_up_for_longer_than_the_lease_costs_nothing() {
    on_postgres(async |rig| {
        rig.options.lease = 1.seconds();
        rig.deploy(workers::registry()).await?;
        let (worker, run) = (rig.worker().id(), start(rig, "a", Start::new().after(1.days())).await?);
        let mut locker = PgConnection::connect(&rig.location).await.unwrap();
        locker.execute("BEGIN; LOCK tollgate.runs IN EXCLUSIVE MODE").await.unwrap();
        rig.store.advance_clock(1.days());
        until(async || {
            Ok(rig.number(&format!("SELECT count(*) {OURS} AND wait_event_type = 'Lock'")).await > 0)
        })
        .await?;
        locker.execute("SELECT pg_sleep(1.5); COMMIT").await.unwrap();
        rig.client.result::<()>(run).await?;
        assert_eq!((rig.worker().id(), rig.count(run, "taken_over").await?), (worker, 0));
        Ok(())
    })
    .await;
}

/// Drops a call when it has waited `waits` times. Returns whether it finished first.
async fn abandon(call: impl Future, mut waits: u32) -> bool {
    let mut call = std::pin::pin!(call);
    std::future::poll_fn(|task| match call.as_mut().poll(task) {
        Poll::Ready(_) => Poll::Ready(true),
        Poll::Pending if waits == 0 => Poll::Ready(false),
        Poll::Pending => (waits -= 1, Poll::Pending).1,
    })
    .await
}

#[tokio::test]
async fn a_call_that_is_dropped_at_any_point_leaves_no_transaction_open() {
    on_postgres(async |rig| {
        rig.install(workers::registry());
        for waits in 0.. {
            let run = start(rig, "a", Start::new()).await?;
            let client = &rig.client;
            let finished = [
                abandon(client.start(STEPS, &String::new()), waits).await,
                abandon(client.status(run), waits).await,
                abandon(client.pause(run), waits).await,
            ];
            let next = start(rig, "b", Start::new()).await?;
            assert_eq!(
                rig.number(&format!("SELECT count(*) FROM tollgate.runs WHERE id = '{next}'")).await,
                1
            );
            // The server would end such a transaction itself after ten seconds.
            let open =
                format!("SELECT coalesce(max(extract(epoch FROM now() - xact_start)::int + 1), 0) {OURS}");
            until(async || Ok((assert!(rig.number(&open).await < 9), rig.number(&open).await == 0).1))
                .await?;
            if finished == [true; 3] {
                break;
            }
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn no_transaction_is_open_while_an_activity_runs() {
    on_postgres(async |rig| {
        rig.deploy(workers::registry()).await?;
        start(rig, "hold", Start::new().label("with", "an effect")).await?;
        rig.acted(1).await;
        until(async || Ok(rig.number(&format!("SELECT count(xact_start) {OURS}")).await == 0)).await?;
        assert_eq!(rig.client.workers().await?[0].runs.len(), 1);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_write_that_is_undone_to_break_a_deadlock_is_made_again() -> Result<()> {
    let Some(database) = database() else { return Ok(()) };
    let client = Client::new(&Store::open(database.url()).await?);
    let run = client.start(EIGHTFOLD, &1).await?.id();
    database.sql(
        "CREATE SEQUENCE public.tries;
        CREATE FUNCTION jam() RETURNS TRIGGER LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('public.tries') < 3 THEN RAISE deadlock_detected; END IF; RETURN NEW; END $$;
        CREATE TRIGGER jam BEFORE INSERT ON tollgate.inbox FOR EACH ROW EXECUTE FUNCTION jam()",
    );
    client.signal(run, Signal::new("go"), &1).await?;
    assert_eq!(
        database.sql("SELECT last_value, (SELECT count(*) FROM tollgate.inbox) FROM public.tries").trim(),
        "3|1"
    );
    Ok(())
}
