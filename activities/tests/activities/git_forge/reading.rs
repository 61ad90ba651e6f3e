use std::assert_matches;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

#[tokio::test]
async fn pull_refs_outrank_branches_and_merged_ones_are_left_out() {
    let repo = with_topic();
    repo.branch("fix/typo", &[("README.md", "# Example\n")]);
    repo.git(&["branch", "merged", "main"]);
    let forge = open(&repo.path).await;
    assert_eq!(ids(&forge, &[]).await, ["fix/typo", "topic"]);

    for (name, at) in [("10/head", "topic"), ("9/head", "fix/typo"), ("9/merge", "topic"), ("3/head", "main")]
    {
        repo.git(&["update-ref", &format!("refs/pull/{name}"), at]);
    }
    assert_eq!(ids(&forge, &[]).await, ["9", "10"]);
    let numbered = review(&repo.path, "10").await;
    assert!(!numbered.pr.fixable);
    assert!(numbered.refused("fix").await.contains("no branch"));

    repo.git(&["branch", "9", "topic"]);
    assert_eq!(ids(&forge, &["9", "refs/pull/*/head"]).await, ["refs/heads/9", "refs/pull/9/head", "10"]);
}

#[tokio::test]
async fn a_remote_s_branches_can_be_named_in_the_usual_ways() {
    let repo = with_topic();
    repo.branch("fix/typo", &[("README.md", "# Example\n")]);
    let clone = repo.beside("clone");
    repo.git(&["clone", "-q", ".", clone.to_str().unwrap()]);
    let forge = open(&clone).await;
    for pattern in ["origin", "origin/", "origin/*", "refs/remotes/origin/*"] {
        assert_eq!(ids(&forge, &[pattern]).await, ["origin/fix/typo", "origin/topic"], "{pattern}");
    }
    let error = forge.list(&Selection { base: None, refs: vec!["upstream".into()] }).await.unwrap_err();
    assert!(error.to_string().contains("matches `upstream`"), "{error}");
}

#[tokio::test]
async fn the_base_is_the_default_branch_whatever_is_checked_out() {
    let repo = with_topic();
    repo.git(&["switch", "-q", "topic"]);
    let base = async |path: &Path| open(path).await.list(&Selection::default()).await.unwrap().base;
    assert_eq!(base(&repo.path).await, "main");

    let bare = repo.beside("bare.git");
    repo.git(&["clone", "-q", "--bare", ".", bare.to_str().unwrap()]);
    assert_eq!(base(&bare).await, "topic");

    repo.git(&["update-ref", "refs/remotes/origin/topic", "topic"]);
    repo.git(&["symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/topic"]);
    assert_eq!(base(&repo.path).await, "topic");

    let missing = Selection { base: Some("release".into()), refs: vec![] };
    let error = open(&repo.path).await.list(&missing).await.unwrap_err();
    assert!(error.to_string().contains("no local branch `release`"), "{error}");
}

#[tokio::test]
async fn every_folder_and_work_tree_of_a_repository_gives_one_name() {
    let repo = with_topic();
    repo.write("deep/file", "");
    let linked = repo.beside("linked");
    repo.git(&["worktree", "add", "-q", linked.to_str().unwrap(), "topic"]);
    for folder in [repo.path.join("deep"), repo.path.join(".git"), linked] {
        assert_eq!(GitForge::locate(&folder).await.unwrap().as_str(), repo.path.to_str().unwrap());
    }
    assert!(GitForge::locate(&repo.beside("absent")).await.unwrap_err().to_string().contains("absent"));
    let enclosed = GitForge::new(repo.path.join("deep")).list(&Selection::default()).await;
    assert!(enclosed.unwrap_err().to_string().contains("not a git repository"));
}

#[tokio::test]
async fn odd_branch_names_can_be_reviewed_and_written_to() {
    let repo = TestRepo::default();
    let names: [(&[u8], &str); 5] = [
        (b"-rf", "-rf"),
        (b"caf\xe9", r"caf\xe9"),
        ("修正/ünï\u{a0}".as_bytes(), "修正/ünï\u{a0}"),
        (b"$(it's);\"x\"", "$(it's);\"x\""),
        (b"refs/heads/main", "refs/heads/main"),
    ];
    for (index, (name, id)) in names.into_iter().enumerate() {
        repo.branch("scratch", &[(&format!("{index}.txt"), "new\n")]);
        let name = [b"refs/heads/", name].concat();
        repo.git(&[OsStr::new("update-ref"), OsStr::from_bytes(&name), OsStr::new("scratch")]);
        repo.git(&["branch", "-D", "scratch"]);
        let reviewed = review(&repo.path, id).await;
        for kind in ["comment", if index % 2 == 0 { "merge" } else { "fix" }, "labels"] {
            assert!(reviewed.done(kind).await.undo.is_some(), "{id} {kind}");
        }
    }
}

#[tokio::test]
async fn a_diff_keeps_each_file_s_patch_with_its_own_name() {
    let repo = TestRepo::default();
    repo.commit("More", &[("becomes-link", "text\n"), ("gone", "bye\n")]);
    repo.git(&["switch", "-q", "-c", "topic"]);
    repo.git(&["mv", "README.md", "READ ME.md"]);
    repo.git(&["rm", "-q", "gone", "becomes-link"]);
    std::os::unix::fs::symlink("notes.txt", repo.path.join("becomes-link")).unwrap();
    repo.write("image.png", b"\x89PNG\0\0");
    repo.write(OsStr::from_bytes(b"l\xe4tin"), b"caf\xe9\n");
    let tricky = "diff --git a/x b/x\n@@ -1 +9 @@\nBinary files differ";
    repo.commit("Mix", &[("empty", ""), ("line\nbreak", tricky), ("notes.txt", "one\n2\r\nthree\n")]);
    let diff = review(&repo.path, "topic").await.diff;

    let seen: Vec<_> = diff
        .files
        .iter()
        .map(|it| (&*it.path, it.kind, it.content, it.added().map(|line| (line.number, line.text)).collect()))
        .collect();
    use {ChangeKind::*, Content::*};
    let expected: [(_, _, _, Vec<_>); 8] = [
        ("READ ME.md", Modified, Text, vec![]),
        ("becomes-link", Modified, Symlink, vec![(1, "notes.txt")]),
        ("empty", Added, Text, vec![]),
        ("gone", Removed, Text, vec![]),
        ("image.png", Added, Binary, vec![]),
        ("line\nbreak", Added, Text, (1..).zip(tricky.lines()).collect()),
        (r"l\xe4tin", Added, Text, vec![(1, "caf\u{fffd}")]),
        ("notes.txt", Modified, Text, vec![(2, "2")]),
    ];
    assert_eq!(seen, expected);
    assert_eq!(diff.files[0].previous_path.as_deref(), Some("README.md"));
    assert_eq!(diff.incomplete, None);
}

#[tokio::test]
async fn a_diff_that_is_too_large_or_has_no_single_base_is_incomplete() {
    let repo = with_topic();
    repo.branch("huge", &[("huge.txt", &format!("{}\n", "x".repeat(999)).repeat(9000))]);
    repo.git(&["switch", "-q", "--orphan", "pages"]);
    repo.commit("Unrelated", &[("index.html", "hello\n")]);
    repo.push("main", &[("later.txt", "later\n")]);
    let (main, topic) = (repo.id("main"), repo.id("topic"));
    repo.git(&["merge", "-q", "--no-edit", &topic]);
    repo.git(&["switch", "-q", "topic"]);
    repo.git(&["merge", "-q", "--no-edit", &main]);
    for (id, why) in [("huge", "8 MiB"), ("pages", "no history"), ("topic", "several merge bases")] {
        assert!(review(&repo.path, id).await.diff.incomplete.unwrap().contains(why), "{id}");
    }
}

#[tokio::test]
async fn a_review_finds_conflicts_without_writing_to_the_repository() {
    let repo = with_topic();
    repo.branch("clash", &[("notes.txt", "one\nzwei\nthree\n")]);
    repo.push("main", &[("notes.txt", "one\ndeux\nthree\n")]);
    let objects = repo.git(&["count-objects"]);
    assert_eq!(review(&repo.path, "clash").await.diff.conflicts, ["notes.txt"]);
    assert_eq!(review(&repo.path, "topic").await.diff.conflicts, [""; 0]);
    assert_eq!(repo.git(&["count-objects"]), objects);
}

#[tokio::test]
async fn only_regular_utf8_files_are_read() {
    let repo = TestRepo::default();
    std::os::unix::fs::symlink("notes.txt", repo.path.join("link")).unwrap();
    repo.write("latin", b"caf\xe9\n");
    repo.commit("More", &[("dir/*", "star\n"), ("dir/other", "other\n"), ("big", &"x".repeat(2 << 20))]);
    let paths = ["link", "latin", "dir/*", "dir/", "big", "absent"];
    let files = open(&repo.path).await.read(&repo.id("main"), &paths).await.unwrap();
    assert_eq!(files, Files::from([("dir/*".into(), "star\n".into())]));
}

#[tokio::test]
async fn configured_diff_programs_and_hooks_never_run_and_hide_nothing() {
    use std::os::unix::fs::PermissionsExt;
    let repo = TestRepo::default();
    repo.commit("Attributes", &[(".gitattributes", "*.txt diff=custom\nhidden -diff\n")]);
    repo.branch("topic", &[("new.txt", "new\n"), ("hidden", "seen\n")]);
    repo.branch("other", &[("other.txt", "other\n")]);
    let plain = review(&repo.path, "topic").await.diff;

    let ran = repo.beside("ran");
    for hook in ["reference-transaction", "post-index-change", "post-merge", "post-checkout", "program"] {
        repo.write(
            format!(".git/hooks/{hook}"),
            format!("#!/bin/sh\necho $0 >> '{}'\nexit 1\n", ran.display()),
        );
        std::fs::set_permissions(repo.path.join(".git/hooks").join(hook), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    let program = ".git/hooks/program";
    let settings = format!(
        "[diff]\nexternal = {program}\nnoprefix = true\ncontext = 0\n[diff \"custom\"]\ntextconv = {program}\n\
         command = {program}\n[core]\nfsmonitor = {program}\npager = {program}\nabbrev = 5\n[color]\nui = always\n\
         [commit]\ngpgSign = true\n[gpg]\nprogram = {program}\n[user]\nuseConfigOnly = true\n\
         [i18n]\ncommitEncoding = latin1\n[grep]\npatternType = perl\n"
    );
    repo.write(".git/config", repo.read(".git/config") + &settings);

    let (topic, other) = (review(&repo.path, "topic").await, review(&repo.path, "other").await);
    assert_eq!(topic.diff, plain);
    assert_eq!(topic.diff.files[0].added().next().unwrap().text, "seen");
    for (reviewed, kind) in [(&topic, "comment"), (&topic, "labels"), (&topic, "merge"), (&other, "fix")] {
        let receipt = reviewed.done(kind).await;
        assert_eq!(reviewed.forge.find(reviewed.write(kind), &reviewed.key(kind)).await, Ok(Some(receipt)));
    }
    assert_eq!(std::fs::read_to_string(ran).ok(), None);
}

#[tokio::test]
async fn a_commit_that_unpacks_to_more_than_git_may_print_is_refused() {
    let (repo, message) = (with_topic(), "x".repeat(1 << 20));
    let path = repo.beside("message");
    std::fs::write(&path, message).unwrap();
    let commit = repo.git(&["commit-tree", "topic^{tree}", "-p", "main", "-F", path.to_str().unwrap()]);
    (0..70).for_each(|n| repo.write(format!(".git/refs/heads/vast-{n}"), &commit));
    let refusal = open(&repo.path).await.list(&Selection::default()).await.unwrap_err();
    assert_matches!(refusal, ForgeError::Refused(why) if why.contains("limit of 64 MiB"));
}
