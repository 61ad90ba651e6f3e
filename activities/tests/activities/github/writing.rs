use std::assert_matches;

use tollgate_fakes::github::BOT;

use super::*;

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_found_and_never_doubled() {
    let visible = [("/comments", "comment"), ("/labels", "label"), ("%231", "push"), ("/merge", "merge")];
    for (index, (suffix, kind)) in visible.into_iter().enumerate() {
        for fault in [Fault::LoseReply, Fault::FailAfter(500)] {
            let site = Site::new();
            let actions = site.actions().await;
            let write = actions.all()[index];
            site.fake.with(|repo| {
                repo.page_size = 1;
                repo.comment(1, None, "An earlier page.");
            });
            assert_eq!(site.forge.find(write, "key").await.unwrap(), None);
            let mut fault = Some(fault);
            site.fake.on_request(move |request, _| {
                fault.take_if(|_| request.is_write() && request.path.ends_with(suffix))
            });
            let error = site.forge.write(write, "key", &secret()).await.unwrap_err();
            assert_matches!(error, ForgeError::Unavailable { .. }, "{error}");

            let found = site.forge.find(write, "key").await.unwrap().expect(kind);
            assert!(found.undo.is_some(), "{kind}");
            assert_eq!(site.done(write, "key").await, found, "as if it had landed after the look");
            assert_eq!(site.writes(), [kind]);
        }
    }
}

#[tokio::test]
async fn a_push_a_new_base_a_close_or_a_merge_elsewhere_voids_every_approval() {
    type Change = fn(&mut tollgate_fakes::github::Repository);
    let changes: [(Change, &str); 4] = [
        (|repo| drop(repo.push(1, &[("more.txt", "more\n")])), "has moved"),
        (
            |repo| (repo.git.commit("release", &[("v", "1")]), repo.pull(1).base = "release".into()).1,
            "another base",
        ),
        (|repo| repo.pull(1).closed = true, "closed"),
        (|repo| drop(repo.merge(1, "maintainer", false)), "already been merged"),
    ];
    for (change, reason) in changes {
        let site = Site::new();
        let actions = site.actions().await;
        site.fake.with(change);
        for write in actions.all() {
            assert!(site.void(write).await.contains(reason), "{reason}");
        }
        assert!(!site.fake.requests().iter().any(|request| request.is_write()));
    }
}

#[tokio::test]
async fn a_push_in_the_last_instant_is_neither_merged_nor_overwritten() {
    for (index, method) in [(2, "PATCH"), (3, "PUT")] {
        let site = Site::new();
        let actions = site.actions().await;
        site.fake.on_request(move |request, repo| {
            (request.method == method).then(|| repo.push(1, &[("more.txt", "more\n")]));
            None
        });
        let first = site.forge.write(actions.all()[index], "key", &secret()).await;
        assert!(!matches!(first, Ok(Written::Done(_)) | Err(ForgeError::Refused(_))), "{first:?}");
        site.void(actions.all()[index]).await;
        assert!(site.writes().is_empty());
    }
}

#[tokio::test]
async fn a_comment_and_labels_still_apply_after_our_own_fix_or_merge() {
    for (index, kind) in [(2, "push"), (3, "merge")] {
        let site = Site::new();
        let actions = site.actions().await;
        for index in [index, 0, 1] {
            site.done(actions.all()[index], "key").await;
        }
        assert_eq!(site.writes(), [kind, "comment", "label"]);
    }
}

#[tokio::test]
async fn our_comment_is_updated_in_place_and_a_pasted_marker_is_not_ours() {
    for app_token in [false, true] {
        let site = Site::new();
        site.fake.with(|repo| repo.app_token = app_token);
        let mut comment = site.actions().await.comment;
        site.done(Write::Comment(&comment), "first").await;
        site.fake.with(|repo| repo.comments.get_mut(&1).unwrap().author = Some("contributor".into()));
        assert_eq!(site.forge.find(Write::Comment(&comment), "first").await.unwrap(), None);

        site.done(Write::Comment(&comment), "first").await;
        comment.body = "Ask @admins".into();
        site.done(Write::Comment(&comment), "second").await;
        assert_eq!(site.writes(), ["comment", "comment", "edit_comment"]);
        let ours = site.fake.with(|repo| repo.comments[&2].clone());
        assert_eq!(ours.author.as_deref(), Some(BOT));
        assert!(ours.body.ends_with("Ask @\u{200b}admins"));
    }
}

#[tokio::test]
async fn a_fix_keeps_other_files_and_modes_and_stays_off_forks_and_workflows() {
    let site = Site::new();
    site.fake.with(|repo| repo.push(1, &[(".github/workflows/ci.yml", "helo\n")]));
    let fix = site.actions().await.fix;
    let mut workflow = fix.clone();
    workflow.fix.edits[0].path = ".github/workflows/ci.yml".into();
    assert_matches!(
        site.forge.write(Write::Fix(&workflow), "key", &secret()).await,
        Err(ForgeError::Refused(_))
    );
    site.fake.with(|repo| repo.pull(1).fork = true);
    assert_matches!(site.forge.write(Write::Fix(&fix), "key", &secret()).await, Err(ForgeError::Refused(_)));
    assert!(site.writes().is_empty());

    site.fake.with(|repo| repo.pull(1).fork = false);
    site.done(Write::Fix(&fix), "key").await;
    site.fake.with(|repo| {
        let script = repo.git.file("topic/#1", "src/run.sh").unwrap();
        assert_eq!((script.mode.as_str(), &script.content[..]), ("100755", &b"echo hello\n"[..]));
        assert!(repo.git.file("topic/#1", "README.md").is_some());
    });
}

#[tokio::test]
async fn a_merge_is_withheld_while_anything_is_not_as_approved() {
    let site = Site::new();
    let first = site.fake.with(|repo| repo.git.branches["main"].clone());
    site.fake.with(|repo| repo.git.commit("main", &[("later.txt", "later\n")]));
    let merge = site.actions().await.merge;
    let merge = Write::Merge(&merge);
    site.fake.with(|repo| repo.set_ci(1, "failure"));
    assert_eq!(site.void(merge).await, "CI is failing");
    site.fake.with(|repo| repo.set_ci(1, "in_progress"));
    assert!(site.void(merge).await.contains("running"));
    site.fake.with(|repo| repo.pull(1).stacked = true);
    assert!(site.void(merge).await.contains("stack"));
    site.fake.with(|repo| repo.pull(1).draft = true);
    assert!(site.void(merge).await.contains("draft"));
    site.fake.with(|repo| repo.git.branches.insert("main".into(), first));
    assert!(site.forge.write(merge, "key", &secret()).await.unwrap_err().to_string().contains("rewritten"));
    assert!(site.writes().is_empty());
}

#[tokio::test]
async fn a_moving_base_is_worth_another_try_and_a_conflict_is_not() {
    let site = Site::new();
    let merge = site.actions().await.merge;
    site.fake.fail_once(
        "PUT",
        "/merge",
        Fault::Reply(Reply::error(405, "Base branch was modified. Try again.")),
    );
    assert_matches!(
        site.forge.write(Write::Merge(&merge), "key", &secret()).await,
        Err(ForgeError::Unavailable { .. })
    );
    site.fake.with(|repo| repo.git.commit("main", &[("src/run.sh", "echo other\n")]));
    let error = site.forge.write(Write::Merge(&merge), "key", &secret()).await.unwrap_err();
    assert_matches!(error, ForgeError::Refused(why) if why.contains("conflicts"));
}

#[tokio::test]
async fn an_undo_spares_a_later_comment_and_labels_that_are_not_ours() {
    let site = Site::new();
    site.fake.with(|repo| repo.pull(1).labels.extend(["theirs".into(), ".".into()]));
    let actions = site.actions().await;
    let comment = actions.all()[0];
    let replaced = site.done(comment, "first").await.undo.unwrap().token;
    site.done(comment, "second").await;
    let writes = site.writes();
    let dot =
        tollgate_activities::forge::Rollback::RemoveLabels { labels: vec![".".into()], replaced: Vec::new() };
    for (token, reason) in [(replaced, "later review"), (dot, "by hand")] {
        let refusal = site.forge.undo(comment.target(), &token, "undo").await.unwrap_err();
        assert!(refusal.to_string().contains(reason), "{refusal}");
    }
    assert_eq!(site.writes(), writes);
}

#[tokio::test]
async fn each_write_is_undone_once_and_nothing_else_with_it() {
    let expected: [&[&str]; 4] = [
        &["comment", "delete_comment"],
        &["label", "unlabel"],
        &["push", "branch", "open"],
        &["merge", "open"],
    ];
    for (index, expected) in expected.into_iter().enumerate() {
        let site = Site::new();
        site.fake.with(|repo| repo.pull(1).labels.push("Small".into()));
        let actions = site.actions().await;
        let write = actions.all()[index];
        let token = site.done(write, "key").await.undo.unwrap().token;
        let outcome = site.forge.undo(write.target(), &token, "undo").await.unwrap();
        assert_eq!(site.forge.undo(write.target(), &token, "undo").await.unwrap(), outcome);
        assert_eq!(site.writes(), expected);
        site.fake.with(|repo| {
            assert_eq!((repo.comments.len(), &repo.pulls[&1].labels[..]), (0, &["Small".to_owned()][..]));
            if repo.pulls.contains_key(&2) {
                repo.merge(2, "maintainer", false).unwrap();
            }
            assert_eq!(repo.git.file("topic/#1", "src/run.sh").unwrap().content, b"echo helo\n");
            assert_eq!(repo.git.file("main", "src/run.sh"), None);
        });
    }
}
