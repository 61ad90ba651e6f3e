//! Runs and other runs: results, keys, what a parent's end means, fan-out and continuing as new.

use std::collections::BTreeMap;

use tollgate_engine::*;

use crate::fixtures::*;
use crate::support::*;

const CHILD: Workflow<(), u32> = Workflow::new("child");

/// Gives the number that it is sent. It fails on 0, oversleeps on 1, and cleans up if it is cancelled.
async fn child(ctx: Context, (): ()) -> Result<u32> {
    match ctx.signal(GO).await {
        Ok(0) => Err(Error::failed("it was zero")),
        Ok(1) => ctx.sleep(1.days()).await.map(|()| 1),
        Ok(number) => Ok(number),
        Err(cancelled) => step(&ctx.shielded(), "cleaned up").await.and(Err(cancelled)),
    }
}

on_both_stores!(
    async fn a_parent_hears_of_every_way_that_a_child_can_end(rig: &mut Rig) -> Result<()> {
        let code = job(async |ctx| {
            let mut children =
                Vec::from_iter((0..6).map(|_| ctx.child_with(CHILD, &(), Start::new().timeout(1.hours()))));
            children[5].cancel();
            children.push(ctx.child_with(CHILD, &(), Start::new().key("k".repeat(300))));
            children.push(ctx.watch(ctx.run_id()));
            Ok(join_all(children).await)
        });
        let run = rig.run(code.workflow(CHILD, child)).await?;
        rig.idle().await?;
        rig.restart().await?;
        let children = rig.children(run).await?;
        for (child, number) in children.iter().zip([7, 0, 1]) {
            rig.client.signal(*child, GO, &number).await?;
        }
        rig.person("operator").cancel(children[3]).await?;
        rig.person("operator").abort(children[4]).await?;
        rig.pass(2.hours()).await?;

        let mut outcomes: Vec<Result<u32>> = rig.client.result(run).await?;
        assert_eq!((outcomes.remove(0), outcomes.len()), (Ok(7), 7));
        let expected = [
            (ErrorCode::WorkflowFailed, "it was zero"),
            (ErrorCode::TimedOut, "working time"),
            (ErrorCode::CancelledByUser, "cancelled by operator"),
            (ErrorCode::CancelledByUser, "aborted by operator"),
            (ErrorCode::CancelledByUser, "cancelled by run"),
            (ErrorCode::LimitExceeded, "300 bytes"),
            (ErrorCode::NotFound, "no other run"),
        ];
        outcomes.into_iter().zip(expected).for_each(|(outcome, (code, words))| refused(outcome, code, words));
        assert_eq!(rig.number("SELECT count(*) FROM tollgate.watches").await, 0);
        Ok(())
    }

    async fn each_child_follows_its_policy_when_its_parent_ends(rig: &mut Rig) -> Result<()> {
        let code = job(async |ctx| {
            for policy in [OnParentEnd::Abort, OnParentEnd::Cancel, OnParentEnd::Abandon] {
                drop(ctx.child_with(CHILD, &(), Start::new().on_parent_end(policy)));
            }
            ctx.signal(GO).await
        });
        let run = rig.run(code.workflow(CHILD, child)).await?;
        assert_eq!(rig.at_rest(run).await?.state, RunState::AwaitingInput);
        rig.restart().await?;
        rig.client.signal(run, GO, &1).await?;
        assert_eq!(rig.at_rest(run).await?.state, RunState::Complete);
        let children = rig.children(run).await?;
        says(&rig.settles(children[0], RunState::AbortedByUser).await?.latest_message, "aborted by run");
        says(&rig.settles(children[1], RunState::AbortedByUser).await?.latest_message, "cancelled by run");
        assert_eq!(rig.acts(), ["cleaned up"]);
        rig.client.signal(children[2], GO, &7).await?;
        assert_eq!(rig.json(children[2]).await?, "7");
        Ok(())
    }

    async fn a_cancelled_parent_waits_for_its_child_to_clean_up(rig: &mut Rig) -> Result<()> {
        let code = job(async |ctx| {
            let outcome = ctx.child(CHILD, &()).await;
            step(&ctx.shielded(), "parent").await.and(outcome)
        });
        let run = rig.run(code.workflow(CHILD, child)).await?;
        rig.idle().await?;
        rig.client.cancel(run).await?;
        rig.settles(run, RunState::AbortedByUser).await?;
        assert_eq!(rig.acts(), ["cleaned up", "parent"]);
        Ok(())
    }

    async fn a_child_whose_key_is_taken_is_awaited_and_not_adopted(rig: &mut Rig) -> Result<()> {
        let code = job(async |ctx| {
            let mut child = ctx.child_with(CHILD, &(), Start::new().key("shared"));
            Ok((child.started().await?.created, child.await?))
        });
        let first = rig.run(code.workflow(CHILD, child)).await?;
        rig.idle().await?;
        let (second, aborted) = (rig.start(JOB, &()).await?, rig.start(JOB, &()).await?);
        rig.idle().await?;
        rig.client.abort(aborted).await?;
        rig.crash().await;
        let cancelled = rig.start(JOB, &()).await?;
        rig.client.cancel(cancelled).await?;
        rig.restart().await?;
        assert_eq!(rig.at_rest(cancelled).await?.state, RunState::AbortedByUser);

        rig.client.signal(rig.children(first).await?[0], GO, &7).await?;
        let late = rig.start(JOB, &()).await?;
        for (run, created) in [(first, true), (second, false), (late, false)] {
            assert_eq!(rig.client.result::<(bool, u32)>(run).await?, (created, 7));
        }
        Ok(())
    }

    async fn cancelling_a_child_that_turns_out_to_be_anothers_ends_only_the_wait(
        rig: &mut Rig,
    ) -> Result<()> {
        let code = job(async |ctx| {
            let child = ctx.child_with(CHILD, &(), Start::new().key("shared"));
            child.cancel();
            Ok(child.await.is_err_and(|error| error.is_cancelled()))
        });
        rig.install(code.workflow(CHILD, child));
        let holder = rig.client.start_with(CHILD, &(), Start::new().key("shared")).await?.id();
        let run = rig.start(JOB, &()).await?;
        rig.restart().await?;
        assert_eq!(rig.json(run).await?, "true");
        rig.settles(holder, RunState::AwaitingInput).await.map(drop)
    }

    async fn a_parent_awaits_approval_only_when_no_child_can_go_further(rig: &mut Rig) -> Result<()> {
        const PAYER: Workflow<u64, String> = Workflow::new("payer");
        let code = job(|ctx| try_join(ctx.child(PAYER, &0), ctx.child(PAYER, &1)));
        let code = code.workflow(PAYER, async |ctx, days| {
            ctx.sleep(days.days()).await?;
            pay(&ctx, days).await
        });
        let run = rig.run(code).await?;
        let working = rig.at_rest(run).await?;
        assert_eq!((working.state, working.is_settled), (RunState::InProgress, false));
        rig.pass(1.days()).await?;
        assert_eq!(rig.gates(run).await?.len(), 2);
        assert_eq!(rig.client.status(run).await?.last_event_seq, working.last_event_seq);
        Ok(())
    }

    async fn fan_out_keeps_to_its_width_and_its_order_across_a_restart(rig: &mut Rig) -> Result<()> {
        let code = job(async |ctx| Ok(fan_out(0..12, 4, |_| ctx.child(CHILD, &())).await));
        let run = rig.run(code.workflow(CHILD, child)).await?;
        let mut expected = vec![Ok(0); 12];
        for finished in 0..12 {
            rig.idle().await?;
            let children = rig.children(run).await?;
            assert_eq!(children.len(), (finished + 4).min(12));
            let newest_open = (0..children.len()).rfind(|place| expected[*place] == Ok(0)).unwrap();
            expected[newest_open] = Ok(finished as u32 + 2);
            if finished == 5 {
                rig.restart().await?;
            }
            rig.client.signal(children[newest_open], GO, &(finished as u32 + 2)).await?;
        }
        assert_eq!(rig.client.result::<Vec<Result<u32>>>(run).await?, expected);
        Ok(())
    }

    async fn a_familys_timeline_gives_every_entry_once_however_its_reading_is_paced(
        rig: &mut Rig,
    ) -> Result<()> {
        const LEAF: Workflow<u32, ()> = Workflow::new("leaf");
        let code = job(async |ctx| {
            let children = try_join_all((0..220).map(|number| ctx.child(LEAF, &number)));
            ctx.sleep(1.days()).await.and(children.await)
        });
        let code = code.workflow(LEAF, async |ctx, number| {
            try_join_all((0..if number == 7 { 600 } else { number % 3 }).map(|call| step(&ctx, call)))
                .await?;
            ctx.sleep(u64::from(number % 2).days()).await
        });
        let run = rig.run(code).await?;
        let (mut family, mut read) = (rig.client.family_timeline(run), BTreeMap::<_, Vec<_>>::new());
        for days in 0..3 {
            rig.pass(days.days()).await?;
            while let page @ [_, ..] = &family.next_page().await?[..] {
                page.iter().for_each(|(run, entry)| read.entry(*run).or_default().push(entry.seq));
            }
        }
        assert_eq!(read.len(), 221);
        for (run, seqs) in read {
            assert_eq!(seqs, Vec::from_iter(1..=rig.settles(run, RunState::Complete).await?.last_event_seq));
        }
        Ok(())
    }

    async fn continuing_as_new_ends_open_work_and_keeps_the_id_chain_and_signals(
        rig: &mut Rig,
    ) -> Result<()> {
        const ROUNDS: Workflow<u32, (RunId, u32)> = Workflow::new("rounds");
        async fn rounds(ctx: Context, left: u32) -> Result<(RunId, u32)> {
            step(&ctx, ctx.uuid()).await?;
            if left == 0 {
                return Ok((ctx.run_id(), ctx.signal(GO).await?));
            }
            let _open = (ctx.child(CHILD, &()), ctx.propose(PAY, &"rent".into()));
            ctx.sleep(1.days()).await?;
            ctx.continue_as_new(ROUNDS, &(left - 1)).await
        }
        let run =
            rig.run(job(|ctx| ctx.child(ROUNDS, &2)).workflow(ROUNDS, rounds).workflow(CHILD, child)).await?;
        rig.idle().await?;
        let looping = rig.children(run).await?[0];
        rig.client.signal(looping, GO, &7).await?;
        for _ in 0..2 {
            rig.pass(1.days()).await?;
            rig.restart().await?;
        }
        assert_eq!(rig.client.result::<(RunId, u32)>(run).await?, (looping, 7));
        assert_eq!(std::collections::HashSet::<String>::from_iter(rig.acts()).len(), 3);
        let gates = rig.client.gates_of(looping).await?;
        assert_eq!(Vec::from_iter(gates.iter().map(|gate| gate.state)), [GateState::Withdrawn; 2]);
        for child in rig.children(looping).await? {
            rig.settles(child, RunState::AbortedByUser).await?;
        }
        Ok(())
    }
);
