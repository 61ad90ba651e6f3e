//! Turns, tokens, tool calls and cost.

use std::assert_matches;

use super::*;

#[tokio::test]
async fn a_run_ends_at_max_turns_and_beats_on_the_way() {
    let bench = Bench::new([look("a").tokens(100, 10)]).await;
    let status = bench.run(policy("max_turns = 5\nheartbeat_every_n_turns = 2", "")).await;
    assert_ended(&status, ErrorCode::BudgetExhausted, "max_turns");
    assert_eq!(details(&status)["usage"], json!({"turns": 5, "tokens": 550, "tool_calls": 5, "cost": null}));
    assert_eq!((bench.model.requests().len(), bench.notes(status.run_id, "heartbeat").await.len()), (5, 2));
}

#[tokio::test]
async fn a_model_that_takes_all_that_it_is_allowed_stays_within_the_budget() {
    for (budget, used, limit) in [("tokens = 9000", "tokens", 9000.0), ("cost = 0.02", "cost", 0.02)] {
        let greedy = |request: &tollgate_fakes::model::Request| {
            let cap = request.body["max_completion_tokens"].as_u64().unwrap() as usize;
            look("a").tokens(request.raw.len() / 4, cap)
        };
        let mut bench = Bench::on(FakeModel::start(greedy), Api::Chat).await;
        bench.configure("[model]\nmax_output_tokens = 2000\nprices = {input = 1, output = 4}");
        let status = bench.run(policy(&format!("budget.{budget}"), "")).await;
        assert_ended(&status, ErrorCode::BudgetExhausted, "left");
        let used = details(&status)["usage"][used].as_f64().unwrap();
        assert!(limit / 2.0 < used && used <= limit, "{used}");
    }
}

#[tokio::test]
async fn a_cost_budget_without_prices_calls_no_model() {
    let bench = Bench::new([done()]).await;
    assert_ended(
        &bench.run(policy("budget.cost = 1.0", "")).await,
        ErrorCode::InvalidInput,
        "needs `prices`",
    );
    assert!(bench.model.requests().is_empty());
}

#[tokio::test]
async fn retries_of_a_tool_count_and_nobody_is_asked_to_approve_what_cannot_be_afforded() {
    let bench = Bench::new([look("flaky"), pay("shop", 5)]).await;
    let status = bench.run(policy("budget.tool_calls = 3", "")).await;
    assert_ended(&status, ErrorCode::BudgetExhausted, "no tool call is left for bank.pay");
    assert_eq!(bench.received().len(), 3);
}

#[tokio::test]
async fn a_lost_reply_counts_in_full_and_a_refused_request_not_at_all() {
    let spent = async |failure: Answer, budget: &str| {
        let bench = Bench::new([failure, done().tokens(100, 10)]).await;
        let status = bench.run(policy(budget, "")).await;
        (
            status.error_code,
            details(&status)["usage"]["tokens"].as_u64().unwrap(),
            bench.model.requests().len(),
        )
    };
    let garbled = || Answer::status(200, "{\"choi");
    assert_eq!(spent(Answer::status(503, ""), "budget.tokens = 5000").await, (None, 110, 2));
    assert_matches!(spent(garbled(), "").await, (None, 8300.., 2));
    assert_eq!(spent(garbled(), "budget.tokens = 5000").await, (Some(ErrorCode::BudgetExhausted), 5000, 1));
}
