//! Reading and making git objects. Nothing here moves a ref or touches a work tree.

use std::collections::BTreeMap;
use std::io::BufRead;

use super::GitForge;
use super::command::{fields, text};
use crate::forge::{Files, ForgeError, LARGEST_TEXT_FILE, trailers};

/// Our commits are our own, whoever runs the worker, and need no identity in the configuration.
const NAME: &str = "Tollgate";
const EMAIL: &str = "tollgate@localhost";

pub(super) struct Blob {
    pub id: String,
    pub bytes: Vec<u8>,
}

/// A file to put in a commit.
pub(super) struct NewFile<'a> {
    pub path: &'a str,
    pub mode: &'a str,
    pub bytes: &'a [u8],
}

impl NewFile<'_> {
    /// Git's mode for a file that is not there.
    pub const REMOVED: &'static str = "000000";
}

impl GitForge {
    /// Looks up any number of blobs with one process. A name is an id or `commit:path`, on one line.
    pub(super) async fn blobs(&self, names: &[String]) -> Result<Vec<Option<Blob>>, ForgeError> {
        let request: String = names.iter().map(|name| format!("{name}\n")).collect();
        let reply = self.git(&["cat-file", "--batch", "--buffer"]).feed(request.as_bytes()).await?;
        let mut rest = reply.as_slice();
        let mut next = || {
            let mut header = String::new();
            rest.read_line(&mut header).ok()?;
            let [id, kind, size] = header.split_whitespace().collect::<Vec<_>>()[..] else { return None };
            let (bytes, after) = rest.split_at_checked(size.parse().ok()?)?;
            rest = after.get(1..)?;
            (kind == "blob").then(|| Blob { id: id.to_owned(), bytes: bytes.to_vec() })
        };
        Ok(names.iter().map(|_| next()).collect())
    }

    /// The text of those of `paths` that are editable files, and their modes.
    pub(super) async fn text_files(
        &self,
        commit: &str,
        paths: &[&str],
    ) -> Result<(Files, BTreeMap<String, String>), ForgeError> {
        let tree =
            self.git(&["ls-tree", "-z", "--long", "--full-tree", commit, "--"]).args(paths).run().await?;
        let (mut ids, mut found) = (Vec::new(), Vec::new());
        for (entry, path) in fields(&tree).filter_map(|line| str::from_utf8(line).ok()?.split_once('\t')) {
            if let [mode @ ("100644" | "100755"), _, id, size] =
                entry.split_whitespace().collect::<Vec<_>>()[..]
                && size.parse().is_ok_and(|size: u64| size <= LARGEST_TEXT_FILE)
                && paths.contains(&path)
            {
                ids.push(id.to_owned());
                found.push((path.to_owned(), mode.to_owned()));
            }
        }
        let texts = found.iter().zip(self.blobs(&ids).await?);
        let texts =
            texts.filter_map(|((path, _), blob)| Some((path.clone(), String::from_utf8(blob?.bytes).ok()?)));
        Ok((texts.collect(), found.into_iter().collect()))
    }

    /// Makes a commit that adds, replaces or removes `files`.
    pub(super) async fn commit_files(
        &self,
        parent: Option<&str>,
        message: &str,
        files: &[NewFile<'_>],
    ) -> Result<String, ForgeError> {
        let data = |bytes: &[u8]| [format!("data {}\n", bytes.len()).as_bytes(), bytes, b"\n"].concat();
        let mut stream =
            format!("commit refs/tollgate\nmark :1\ncommitter {NAME} <{EMAIL}> now\n").into_bytes();
        stream.extend(data(message.as_bytes()));
        stream.extend(parent.map_or_default(|parent| format!("from {parent}\n")).bytes());
        for file in files {
            let quoted: String = file.path.bytes().map(|byte| format!("\\{byte:03o}")).collect();
            if file.mode == NewFile::REMOVED {
                stream.extend(format!("D \"{quoted}\"\n").bytes());
                continue;
            }
            stream.extend(format!("M {} inline \"{quoted}\"\n", file.mode).bytes());
            stream.extend(data(file.bytes));
        }
        // `reset` forgets the ref that the format made us name, so it is never written.
        stream.extend(b"\nget-mark :1\nreset refs/tollgate\n\n");
        Ok(text(&self.git(&["fast-import", "--quiet", "--date-format=now"]).feed(&stream).await?))
    }

    /// Makes a commit of an existing tree.
    pub(super) async fn commit_tree(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
    ) -> Result<String, ForgeError> {
        let git = self
            .git(&["-c", "i18n.commitEncoding=UTF-8", "commit-tree", "--no-gpg-sign", tree])
            .args(parents.iter().flat_map(|parent| ["-p", parent]))
            .env("GIT_AUTHOR_NAME", NAME)
            .env("GIT_AUTHOR_EMAIL", EMAIL)
            .env("GIT_COMMITTER_NAME", NAME)
            .env("GIT_COMMITTER_EMAIL", EMAIL);
        Ok(text(&git.feed(message.as_bytes()).await?))
    }

    /// The oldest commit in `range` that was marked with `key`. A later one can only be a copy.
    pub(super) async fn marked(&self, key: &str, range: &[&str]) -> Result<Option<String>, ForgeError> {
        let grep = format!("--grep={}", trailers::action(key));
        let search =
            self.git(&["rev-list", "--encoding=UTF-8", "--fixed-strings", &grep]).args(range).args(["--"]);
        Ok(search.text().await?.lines().next_back().map(str::to_owned))
    }

    pub(super) async fn contains(&self, descendant: &str, ancestor: &str) -> Result<bool, ForgeError> {
        Ok(self.git(&["merge-base", "--is-ancestor", ancestor, descendant]).ask().await?.0)
    }
}

/// A commit message that [`GitForge::marked`] finds by `key`.
pub(super) fn mark(message: &str, key: &str) -> String {
    format!("{}\n\n{}\n", message.trim().replace('\0', ""), trailers::action(key))
}
