use std::assert_matches;

use super::*;

#[tokio::test]
async fn a_checked_out_branch_moves_with_its_files_and_other_work_stays() {
    let repo = with_topic();
    repo.write("README.md", "staged\n");
    repo.git(&["add", "README.md"]);
    repo.write("notes.txt", "edited\n");
    repo.write("scratch", "untracked\n");
    let status = repo.git(&["status", "--porcelain"]);
    review(&repo.path, "topic").await.done("merge").await;
    assert_eq!(repo.id("HEAD^2"), repo.id("topic"));
    assert_eq!(repo.git(&["status", "--porcelain"]), status);
    assert_eq!(
        ["new.txt", "README.md", "notes.txt"].map(|it| repo.read(it)),
        ["new\n", "staged\n", "edited\n"]
    );
}

#[tokio::test]
async fn uncommitted_work_in_the_way_stops_a_merge() {
    for (in_the_way, staged) in [
        ("Cargo.lock", false),
        ("Cargo.lock", true),
        ("new.txt", false),
        (".env", false),
        ("cache", false),
        ("build/output", false),
    ] {
        let repo = TestRepo::default();
        repo.commit("More", &[(".gitignore", ".env\ncache\nbuild\n"), ("Cargo.lock", "old\n")]);
        repo.branch(
            "topic",
            &["Cargo.lock", "new.txt", ".env", "cache/file", "build"].map(|it| (it, "theirs\n")),
        );
        repo.write(in_the_way, "mine\n");
        if staged {
            repo.git(&["add", in_the_way]);
        }
        let state = || (refs(&repo), repo.git(&["status", "--porcelain", "--ignored"]));
        let before = state();
        let topic = review(&repo.path, "topic").await;
        let reason = topic.refused("merge").await;
        assert!(reason.contains("uncommitted work") && reason.contains(in_the_way), "{reason}");
        assert_eq!((state(), repo.read(in_the_way)), (before, "mine\n".into()));

        repo.git(&["stash", "-q", "--all"]);
        topic.done("merge").await;
    }
}

#[tokio::test]
async fn a_fix_reaches_the_linked_work_tree_that_has_its_branch() {
    let repo = with_topic();
    let linked = repo.beside("linked");
    repo.git(&["worktree", "add", "-q", linked.to_str().unwrap(), "topic"]);
    review(&repo.path, "topic").await.done("fix").await;
    assert_eq!(std::fs::read_to_string(linked.join("notes.txt")).unwrap(), "one\ntwo\n3\n");
    assert_eq!(git_in(&linked, &["status", "--porcelain"]), "");
    assert_eq!(repo.read("notes.txt"), "one\ntwo\nthree\n");
}

#[tokio::test]
async fn a_branch_in_the_middle_of_a_merge_or_a_rebase_is_left_alone() {
    let repo = with_topic();
    repo.branch("other", &[("other.txt", "other\n")]);
    repo.push("main", &[("later.txt", "later\n")]);
    let topic = review(&repo.path, "topic").await;

    repo.git(&["merge", "-q", "--no-commit", "other"]);
    assert!(topic.refused("merge").await.contains("unfinished"));
    repo.git(&["merge", "--abort"]);

    repo.git(&["-c", "sequence.editor=echo break >", "rebase", "-q", "-i", "HEAD^"]);
    assert!(topic.refused("merge").await.contains("being rebased"));
}

#[tokio::test]
async fn a_locked_index_is_a_passing_fault_that_moves_nothing() {
    let repo = with_topic();
    let topic = review(&repo.path, "topic").await;
    let before = refs(&repo);
    repo.write(".git/index.lock", "");
    assert_matches!(topic.attempt("merge").await, Err(ForgeError::Unavailable { .. }));
    assert_eq!(refs(&repo), before);
    std::fs::remove_file(repo.path.join(".git/index.lock")).unwrap();
    topic.done("merge").await;
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
}
