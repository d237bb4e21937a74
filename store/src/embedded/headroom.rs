//! Zeros written ahead in the engine's journal, which is a sparse file.
//!
//! Syncing a write into a hole must also record the new block, which makes a small commit a third slower. A hole reads
//! as zeros already, so this changes no byte of the file, and is safe whatever the engine makes of it. Only small
//! commits are worth the second write. The journal that the engine finds when it opens has no hole, and gains nothing.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{SeekFrom, seek};

const SMALL_COMMIT_BYTES: usize = 16 << 10;
const FILLED_AT_ONCE: usize = 256 << 10;
const PAGE: [u8; 4096] = [0; 4096];

pub struct Headroom {
    folder: PathBuf,
    /// About how much is filled and not used yet.
    bytes: usize,
}

impl Headroom {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), bytes: 0 }
    }

    /// Call it between commits only, with the size of the last: a write beside it could land in the hole first.
    pub fn renew(&mut self, committed: usize) {
        self.bytes = self.bytes.saturating_sub(committed);
        if self.bytes == 0 && committed <= SMALL_COMMIT_BYTES {
            // A failure costs only speed, and the next commit will meet it too.
            drop(self.fill());
            self.bytes = FILLED_AT_ONCE;
        }
    }

    fn fill(&self) -> io::Result<()> {
        let numbered =
            |path: PathBuf| Some((path.file_name()?.to_str()?.strip_suffix(".jnl")?.parse::<u64>().ok()?, path));
        let newest = self.folder.read_dir()?.filter_map(|entry| numbered(entry.ok()?.path())).max();
        let journal = File::options().write(true).open(newest.ok_or(io::ErrorKind::NotFound)?.1)?;
        let start = seek(&journal, SeekFrom::Hole(0))?;
        let end = match seek(&journal, SeekFrom::Data(start)) {
            Err(rustix::io::Errno::NXIO) => journal.metadata()?.len(),
            data => data?,
        };
        // A page at a time, or the cache would keep them as one piece and each sync would walk all of it.
        let mut pages =
            (start..end.saturating_sub(PAGE.len() as u64)).step_by(PAGE.len()).take(FILLED_AT_ONCE / PAGE.len());
        pages.try_for_each(|offset| journal.write_all_at(&PAGE, offset))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn it_fills_the_newest_journals_hole_and_changes_no_byte() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["9.jnl", "10.jnl"].map(|name| folder.path().join(name));
        for journal in paths.iter().map(|path| File::create(path).unwrap()) {
            journal.set_len(1 << 20).unwrap();
            [0, 100_000].into_iter().for_each(|offset| journal.write_all_at(&[7; 5000], offset).unwrap());
        }
        Headroom::new(folder.path()).renew(100);
        let [old, new] = paths.map(|path| (std::fs::read(&path).unwrap(), path.metadata().unwrap().blocks()));
        assert!(old.0 == new.0 && old.1 < new.1, "{} blocks, and {}", old.1, new.1);
    }
}
