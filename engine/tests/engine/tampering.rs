//! The hash chain: it holds under rival writers, and any change to what is stored is found and named.

use tollgate_engine::*;

use crate::fixtures::*;
use crate::support::*;

/// Six entries: the start, two steps of which the second has a large payload, and the end.
async fn two_steps(ctx: Context) -> Result<()> {
    step(&ctx, "small").await?;
    step(&ctx, "large".repeat(5000)).await.map(drop)
}

/// SQL with `RUN` for the run, and the first bad entry that it leaves.
const ATTACKS: &[(&str, Option<u64>)] = &[
    (
        "UPDATE tollgate.events SET body = replace(body, 'step', 'stop') WHERE run_id = RUN AND seq = 2",
        Some(2),
    ),
    ("UPDATE tollgate.events SET body = body || ' ' WHERE run_id = RUN AND seq = 6", Some(6)),
    ("UPDATE tollgate.events SET entry_hash = 'f' || entry_hash WHERE run_id = RUN AND seq = 3", Some(3)),
    (
        "UPDATE tollgate.events SET payload = replace(payload, 'm', 't') WHERE run_id = RUN AND seq = 3",
        Some(3),
    ),
    ("UPDATE tollgate.events SET payload = NULL WHERE run_id = RUN AND seq = 2", Some(2)),
    ("UPDATE tollgate.evidence SET payload = replace(payload, 'g', 'c') WHERE run_id = RUN", Some(4)),
    ("DELETE FROM tollgate.evidence WHERE run_id = RUN", Some(4)),
    ("DELETE FROM tollgate.events WHERE run_id = RUN AND seq = 1", Some(1)),
    ("DELETE FROM tollgate.events WHERE run_id = RUN AND seq = 3", Some(3)),
    ("DELETE FROM tollgate.events WHERE run_id = RUN AND seq > 4", Some(5)),
    ("DELETE FROM tollgate.events WHERE run_id = RUN", Some(1)),
    (
        "UPDATE tollgate.events SET seq = 105 - seq WHERE run_id = RUN AND seq IN (2, 3);
        UPDATE tollgate.events SET seq = seq - 100 WHERE run_id = RUN AND seq > 100",
        Some(2),
    ),
    (
        "INSERT INTO tollgate.events (run_id, seq, body, entry_hash)
        SELECT run_id, 7, body, entry_hash FROM tollgate.events WHERE run_id = RUN AND seq = 6",
        Some(7),
    ),
    (
        "DELETE FROM tollgate.events WHERE run_id = RUN AND seq = 6;
        UPDATE tollgate.runs SET last_seq = 5,
            head = (SELECT entry_hash FROM tollgate.events WHERE run_id = RUN AND seq = 5) WHERE id = RUN",
        None,
    ),
    ("UPDATE tollgate.runs SET state = 'failed' WHERE id = RUN", None),
    ("UPDATE tollgate.runs SET summary = replace(summary, 'result_digest', 'other') WHERE id = RUN", None),
    ("DELETE FROM tollgate.runs WHERE id = RUN", None),
];

on_both_stores!(
    async fn verify_names_the_first_bad_entry_after_each_kind_of_tampering(rig: &mut Rig) -> Result<()> {
        let honest = rig.run(job(two_steps)).await?;
        assert_eq!(rig.settles(honest, RunState::Complete).await?.result_digest, Some(Digest::of("null")));
        assert_eq!(rig.client.verify(honest).await?.events, 6);
        let mut runs = Vec::new();
        for (sql, _) in ATTACKS {
            let run = rig.start(JOB, &()).await?;
            rig.settles(run, RunState::Complete).await?;
            rig.execute(&sql.replace("RUN", &format!("'{run}'"))).await;
            rig.spoil(run);
            runs.push(run);
        }
        let audit = rig.client.verify_all().await?;
        for (run, (sql, seq)) in runs.iter().zip(ATTACKS) {
            let fault = audit.faults.iter().find(|fault| fault.run_id == *run);
            assert!(fault.is_some_and(|fault| seq.is_none() || fault.seq == *seq), "{sql}: {fault:?}");
        }
        assert!(!audit.ok && audit.faults.iter().all(|fault| fault.run_id != honest));
        Ok(())
    }

    async fn a_run_with_a_damaged_journal_does_nothing_more_and_can_be_aborted(rig: &mut Rig) -> Result<()> {
        let code = job(async |ctx| {
            let payee = step(&ctx, "supplier").await?;
            try_join(pay(&ctx, payee), pay(&ctx, "other")).await
        });
        let run = rig.run(code).await?;
        let gates = rig.gates(run).await?;
        rig.spoil(run);
        rig.execute(r#"UPDATE tollgate.events SET payload = '"stranger"' WHERE seq = 3"#).await;
        rig.restart().await?;
        rig.client.approve(gates[0].gate_id).await?;
        says(&rig.settles(run, RunState::Blocked).await?.latest_message, "entry 3 is damaged");
        rig.client.abort(run).await?;
        rig.settles(run, RunState::AbortedByUser).await?;
        assert!(rig.client.gates(&GateFilter::default()).await?.is_empty());
        assert_eq!(rig.acts(), ["supplier"]);
        Ok(())
    }

    async fn runs_that_are_claimed_together_are_each_checked(rig: &mut Rig) -> Result<()> {
        let code = job(async |ctx| {
            let large = step(&ctx, "x".repeat(20_000)).await?;
            pay(&ctx, large.len()).await
        });
        let runs = [rig.run(code).await?, rig.start(JOB, &()).await?, rig.start(JOB, &()).await?];
        let gates = try_join_all(runs.map(|run| rig.gate(run))).await?;
        let [honest, changed, forged] = runs;
        rig.crash().await;
        rig.spoil(changed);
        rig.spoil(forged);
        rig.execute(&format!(
            r#"UPDATE tollgate.evidence SET payload = '"x"' WHERE run_id = '{changed}';
            UPDATE tollgate.events SET signature = 'nonsense' WHERE run_id = '{forged}' AND signature IS NOT NULL"#
        ))
        .await;
        try_join_all(gates.into_iter().map(|gate| rig.client.approve(gate))).await?;
        rig.restart().await?;
        assert_eq!(rig.json(honest).await?, r#""20000""#);
        says(&rig.settles(changed, RunState::Blocked).await?.latest_message, "entry 2 is damaged");
        says(&rig.settles(forged, RunState::Blocked).await?.latest_message, "signature");
        assert_eq!(rig.acts()[3..], ["20000"]);
        Ok(())
    }

    async fn the_chain_holds_when_writers_compete_and_their_clocks_disagree(rig: &mut Rig) -> Result<()> {
        let code = job(async |ctx| {
            for _ in 0..20 {
                step(&ctx, ctx.signal(GO).await?).await?;
            }
            Ok(())
        });
        let run = rig.run(code).await?;
        let behind = rig.other_process().await?;
        let _rival = Worker::start(behind.store(), rig.registry()).await?;
        rig.store.advance_clock(1.days());
        let write = async |client: &Client| {
            for number in 0..10 {
                client.signal(run, GO, &number).await?;
                _ = join(client.pause(run), client.resume(run)).await;
            }
            Ok::<_, Error>(())
        };
        try_join(write(&rig.client), write(&behind)).await?;
        _ = rig.client.resume(run).await;
        rig.client.result::<()>(run).await?;
        assert_eq!(rig.acts().len(), 20);
        assert!(rig.client.timeline(run).await?.is_sorted_by_key(|entry| entry.ts));
        assert!(rig.other_process().await?.verify(run).await?.ok);
        Ok(())
    }
);

#[tokio::test]
async fn a_run_that_cannot_be_read_holds_up_none_that_is_claimed_with_it() {
    let body = async |rig: &mut Rig| {
        let code = job(async |ctx| pay(&ctx, 1).await);
        let runs @ [honest, unreadable] = [rig.run(code).await?, rig.start(JOB, &()).await?];
        let gates = try_join_all(runs.map(|run| rig.gate(run))).await?;
        rig.crash().await;
        try_join_all(gates.into_iter().map(|gate| rig.client.approve(gate))).await?;
        let renumber = |from, to| {
            format!("UPDATE tollgate.events SET seq = {to} WHERE run_id = '{unreadable}' AND seq = {from}")
        };
        rig.execute(&renumber(2.0, 1.5)).await;
        rig.restart().await?;
        assert_eq!(rig.json(honest).await?, r#""1""#);
        assert_eq!(rig.acts(), ["1"]);
        rig.execute(&renumber(1.5, 2.0)).await;
        assert_eq!(rig.json(unreadable).await?, r#""1""#);
        Ok(())
    };
    Rig::sqlite().await.test(body).await;
}
