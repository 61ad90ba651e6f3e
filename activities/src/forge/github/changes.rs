//! Reading a pull request's diff, and knowing when it is not whole.

use serde::Deserialize;
use tollgate_engine::Digest;

use super::{Error, GitHubForge};
use crate::forge::{ChangeKind, Content, Diff, FileChange, PullRequest};

const EMPTY_BLOB: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
/// The most that GitHub puts in one comparison.
const MOST_COMMITS: usize = 250;

#[derive(Deserialize)]
struct ListedFile {
    filename: String,
    previous_filename: Option<String>,
    status: String,
    sha: Option<String>,
    #[serde(default)]
    changes: usize,
    /// Absent for a binary file, and for a very large change.
    patch: Option<String>,
}

impl GitHubForge {
    pub(super) async fn changes(&self, pr: &PullRequest) -> Result<Diff, Error> {
        let whole = self.comparison(pr, "application/vnd.github.diff").await?;
        let whole = whole.map(|text| Diff {
            hash: Digest::of(&text).to_string(),
            files: parse(&text),
            ..Diff::default()
        });
        let pull = self.pull(&pr.id).await?;
        let current = pull.head.sha == pr.head;
        let diff = match whole {
            Some(diff) if !current || diff.files.len() >= pull.changed_files => diff,
            _ if !current => incomplete("it was pushed to while its files were read"),
            _ => {
                let diff = self.file_by_file(pr, pull.changed_files).await?;
                let after = self.pull(&pr.id).await?;
                // The time also shows a push that was taken back again.
                if (after.head.sha, after.updated_at) != (pull.head.sha, pull.updated_at) {
                    return Err(Error::Unanswered(format!("#{} changed while its files were read", pr.id)));
                }
                diff
            }
        };
        // GitHub says only that there is a conflict, not where.
        let conflicts = Vec::from_iter((current && pull.mergeable == Some(false)).then(|| ".".into()));
        let history = match pull.commits {
            ..=MOST_COMMITS => self.comparison(pr, "application/vnd.github.patch").await?,
            _ => None,
        };
        let history = history.map(String::from_utf8_lossy_owned);
        Ok(Diff { merge_base: pr.base_head.clone(), conflicts, history, ..diff })
    }

    /// Asked for by commit, so that no push can put another in its place. `None` if it is too large.
    async fn comparison(&self, pr: &PullRequest, media_type: &str) -> Result<Option<Vec<u8>>, Error> {
        let url = self.url(&format!("compare/{}...{}", pr.base_head, pr.head));
        match self.http().get_bytes(url, media_type).await {
            Err(Error::Refused { status: 404 | 406 | 422, .. } | Error::TooLarge(_)) => Ok(None),
            text => text.map(Some),
        }
    }

    /// For a diff past the 300 files or 20,000 lines that GitHub gives in one piece.
    async fn file_by_file(&self, pr: &PullRequest, expected: usize) -> Result<Diff, Error> {
        if expected > 3000 {
            return Ok(incomplete(format!("GitHub lists at most 3000 of its {expected} files")));
        }
        let listed =
            match self.http().list::<Vec<ListedFile>>(self.url(&format!("pulls/{}/files", pr.id))).await {
                Err(error @ Error::TooLarge(_)) => return Ok(incomplete(error)),
                listed => listed?,
            };
        let incomplete = match listed.iter().find(|file| file.patch.is_none() && file.changes > 0) {
            Some(file) => Some(format!("GitHub does not show the change to {}", file.filename)),
            None => (listed.len() < expected)
                .then(|| format!("GitHub lists {} of its {expected} files", listed.len())),
        };
        let files: Vec<_> = listed.into_iter().map(FileChange::from).collect();
        let text: String = files.iter().map(|file| format!("{}\0{}", file.path, file.patch)).collect();
        Ok(Diff { hash: Digest::of(text).to_string(), files, incomplete, ..Diff::default() })
    }
}

fn incomplete(reason: impl ToString) -> Diff {
    Diff { incomplete: Some(reason.to_string()), ..Diff::default() }
}

impl From<ListedFile> for FileChange {
    fn from(file: ListedFile) -> Self {
        let unseen = file.patch.is_none() && file.sha.as_deref() != Some(EMPTY_BLOB);
        Self {
            path: file.filename,
            previous_path: file.previous_filename,
            kind: match file.status.as_str() {
                "added" | "copied" => ChangeKind::Added,
                "removed" => ChangeKind::Removed,
                _ => ChangeKind::Modified,
            },
            content: if unseen { Content::Binary } else { Content::Text },
            patch: file.patch.map_or_default(|patch| patch + "\n"),
        }
    }
}

/// The files in the text of `git diff`. No line of a hunk can pass for a header, since each starts with a sign.
fn parse(text: &[u8]) -> Vec<FileChange> {
    let text = format!("\n{}", String::from_utf8_lossy(text));
    text.split("\ndiff --git ").skip(1).map(parse_file).collect()
}

fn parse_file(section: &str) -> FileChange {
    let (header, hunks) = section.split_at(section.find("\n@@ ").unwrap_or(section.len()));
    let mut lines = header.split('\n');
    // `a/PATH b/PATH`, whose halves are alike unless a rename's own lines follow.
    let names = lines.next().unwrap_or_default();
    let path = unquote(names.get(names.len() / 2 + 1..).unwrap_or(names));
    let mut file = FileChange { path: path.trim_prefix("b/").into(), ..FileChange::default() };
    for line in lines {
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["rename", "from", path] => file.previous_path = Some(unquote(path)),
            ["rename" | "copy", "to", path] => file.path = unquote(path),
            ["new", "file", _] => file.kind = ChangeKind::Added,
            ["deleted", "file", _] => file.kind = ChangeKind::Removed,
            ["Binary" | "GIT", ..] => file.content = Content::Binary,
            _ => {}
        }
        if line.starts_with("new ") || line.starts_with("index ") {
            match line.rsplit(' ').next() {
                Some("120000") => file.content = Content::Symlink,
                Some("160000") => file.content = Content::Submodule,
                _ => {}
            }
        }
    }
    if !hunks.is_empty() {
        file.patch = format!("{}\n", hunks.trim_matches('\n'));
    }
    file
}

/// Undoes git's quoting of a path with unusual bytes, as in `"caf\303\251"`.
fn unquote(path: &str) -> String {
    let Some(quoted) = path.strip_circumfix('"', '"') else {
        return path.into();
    };
    let (mut bytes, mut rest) = (Vec::new(), quoted.as_bytes());
    loop {
        let (byte, length) = match *rest {
            [b'\\', a @ b'0'..=b'3', b, c, ..] => ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4),
            [b'\\', letter, ..] => {
                (b"abtnvfr".iter().zip(7..).find(|(it, _)| **it == letter).map_or(letter, |it| it.1), 2)
            }
            [byte, ..] => (byte, 1),
            [] => return String::from_utf8_lossy_owned(bytes),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_give_each_file_its_name_kind_and_content() {
        let text = concat!(
            "diff --git a/a b/c.txt b/a b/c.txt\nindex 1..2 100644\n--- a/a b/c.txt\t\n+++ b/a b/c.txt\t\n",
            "@@ -1 +1 @@\n-old\r\n+diff --git a/x b/x\r\n",
            "diff --git \"a/caf\\303\\251\\t\" \"b/caf\\303\\251\\t\"\nnew file mode 120000\n@@ -0,0 +1 @@\n+/etc\n",
            "diff --git a/.github/ci.yml b/x\nsimilarity index 100%\nrename from .github/ci.yml\nrename to x\n",
            "diff --git a/logo b/logo\ndeleted file mode 100644\nBinary files a/logo and /dev/null differ\n",
        );
        let files = parse(text.as_bytes());
        let facts: Vec<_> = files.iter().map(|file| (file.path.as_str(), file.kind, file.content)).collect();
        assert_eq!(
            facts,
            [
                ("a b/c.txt", ChangeKind::Modified, Content::Text),
                ("café\t", ChangeKind::Added, Content::Symlink),
                ("x", ChangeKind::Modified, Content::Text),
                ("logo", ChangeKind::Removed, Content::Binary),
            ]
        );
        assert_eq!(files[0].patch, "@@ -1 +1 @@\n-old\r\n+diff --git a/x b/x\r\n");
        assert_eq!(files[2].previous_path.as_deref(), Some(".github/ci.yml"));
    }
}
