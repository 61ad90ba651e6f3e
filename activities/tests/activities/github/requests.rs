use std::assert_matches;

use super::*;

async fn failure(site: &Site) -> ForgeError {
    site.forge.list(&Selection::default()).await.unwrap_err()
}

#[tokio::test]
async fn a_rate_limit_says_how_long_to_wait_and_holds_back_every_other_call() {
    let unannounced = Reply::error(403, "You have exceeded a secondary rate limit.");
    for (fault, seconds) in
        [(Fault::PrimaryLimit(900), 900), (Fault::SecondaryLimit(30), 30), (Fault::Reply(unannounced), 60)]
    {
        let site = Site::new();
        site.fake.fail_once("GET", "", fault);
        for error in futures::future::join_all((0..5).map(|_| failure(&site))).await {
            let ForgeError::RateLimited(wait) = error else { panic!("{error}") };
            assert!((seconds - 10..=seconds).contains(&wait.as_secs()), "{wait:?}");
        }
        assert_eq!(site.fake.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_server_error_is_reported_as_passing_and_is_not_retried_here() {
    let site = Site::new();
    site.fake.fail_once("GET", "", Fault::FailBefore(502));
    assert_matches!(failure(&site).await, ForgeError::Unavailable { .. });
    assert_eq!(site.fake.requests().len(), 1);
}

#[tokio::test]
async fn a_weak_or_wrong_token_is_refused_by_name() {
    let mut site = Site::new();
    let reply = Reply::error(403, "Resource not accessible by personal access token");
    site.fake.fail_once(
        "GET",
        "",
        Fault::Reply(reply.header("x-accepted-github-permissions", "contents=write")),
    );
    assert!(
        matches!(failure(&site).await, ForgeError::Refused(why) if why.contains("permission contents=write"))
    );

    site.forge = connect(site.fake.url(), "expired", "0s");
    assert!(
        matches!(failure(&site).await, ForgeError::Misconfigured(why) if why.contains("GITHUB_TOKEN is wrong"))
    );
}

#[tokio::test]
async fn the_token_does_not_follow_a_redirect_or_a_link_to_another_origin() {
    let (site, elsewhere) = (Site::new(), FakeGitHub::start());
    let url = format!("{}/repos/{REPO}/pulls", elsewhere.url());
    for reply in [
        Reply::error(301, "Moved Permanently").header("location", &url),
        Reply::json(200, serde_json::json!([])).header("link", format!(r#"<{url}>; rel="next""#)),
    ] {
        site.fake.fail_once("GET", "/pulls", Fault::Reply(reply));
        assert_matches!(failure(&site).await, ForgeError::Misconfigured(why) if why.contains("origin"));
    }
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn a_renamed_repository_is_followed_with_the_same_method_and_body() {
    let site = Site::new();
    site.fake.with(|repo| repo.name = "acme/gadgets".into());
    site.done(Write::Comment(&site.actions().await.comment), "key").await;
    assert!(site.fake.with(|repo| repo.comments_on(1))[0].ends_with("Looks fine."));
}

#[tokio::test]
async fn writes_are_spaced_out() {
    let (mut site, interval) = (Site::new(), Duration::from_millis(60));
    site.forge = connect(site.fake.url(), TOKEN, "60ms");
    let actions = site.actions().await;
    futures::future::join_all(actions.all()[..3].iter().map(|write| site.done(*write, "key"))).await;
    let times: Vec<_> = site.fake.requests().iter().filter(|it| it.is_write()).map(|it| it.at).collect();
    assert_eq!(times.len(), 5);
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= interval));
}

#[tokio::test]
async fn a_list_whose_pages_never_end_is_refused() {
    let site = Site::new();
    let next = format!(r#"<{}/repos/{REPO}/pulls>; rel="next""#, site.fake.url());
    let page = Fault::Reply(Reply::json(200, serde_json::json!([])).header("link", next));
    site.fake.on_request(move |request, _| request.is("GET", "/pulls").then(|| page.clone()));
    assert_matches!(failure(&site).await, ForgeError::Refused(why) if why.contains("limit of 200 pages"));
}
