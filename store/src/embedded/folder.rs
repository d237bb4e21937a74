//! The store's files: `store.format`, `store.lock` and the engine's `store/`. Other files may share the folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use super::engine::Engine;
use crate::{FORMAT, StoreError, check_format};

/// Room to flush the memtables. With less, a reopened engine would fail again at once.
const WORKING_ROOM: u64 = 32 << 20;

/// A data folder that this process alone is using. The lock outlasts any reopening of the engine.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn claim(path: &Path) -> Result<Self, StoreError> {
        let failed = |error| io_error(path, &error);
        let format = path.join("store.format");
        let has_format = || match fs::read(&format) {
            Ok(stored) => check_format(&format.to_string_lossy(), &stored).map(|()| true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(failed(error)),
        };
        // Once before anything is touched, and again when nobody else can be changing it.
        has_format()?;
        create_private(path).map_err(failed)?;
        let lock = File::options().create(true).append(true).open(path.join("store.lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::Locked { dir: path.to_owned() },
            TryLockError::Error(error) => failed(error),
        })?;
        let folder = Self { path: path.to_owned(), _lock: lock };
        match (has_format()?, folder.engine_path().try_exists().map_err(failed)?) {
            (true, true) => {}
            (true, false) => return Err(StoreError::corrupt(folder.engine_path().to_string_lossy(), "it is missing")),
            (false, has_engine) => {
                if !has_engine {
                    folder.create_engine()?;
                }
                folder.write_format(&format).map_err(failed)?;
            }
        }
        Ok(folder)
    }

    pub fn open_engine(&self) -> Result<Engine, StoreError> {
        Engine::open(&self.engine_path()).map_err(|error| self.explain(error))
    }

    pub fn require_room(&self) -> Result<(), StoreError> {
        match rustix::fs::statvfs(&self.path).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)) {
            Ok(free) if free < WORKING_ROOM => Err(full(&self.path)),
            Ok(_) => Ok(()),
            Err(error) => Err(io_error(&self.path, &error.into())),
        }
    }

    pub fn explain(&self, error: fjall::Error) -> StoreError {
        match error {
            fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => io_error(&self.path, &error),
            fjall::Error::Locked => StoreError::Locked { dir: self.path.clone() },
            // The engine does not say why a background flush or compaction failed.
            fjall::Error::Poisoned => self.require_room().err().unwrap_or_else(|| {
                StoreError::Unavailable(format!("a write to {} failed; check the disk", self.path.display()))
            }),
            other => StoreError::corrupt(self.engine_path().to_string_lossy(), other),
        }
    }

    fn engine_path(&self) -> PathBuf {
        self.path.join("store")
    }

    /// Builds it aside, because the engine cannot open a folder whose creation was interrupted.
    fn create_engine(&self) -> Result<(), StoreError> {
        let draft = self.path.join("store.new");
        if draft.exists() {
            fs::remove_dir_all(&draft).map_err(|error| io_error(&self.path, &error))?;
        }
        drop(Engine::open(&draft).map_err(|error| self.explain(error))?);
        self.publish(&draft, &self.engine_path()).map_err(|error| io_error(&self.path, &error))
    }

    fn write_format(&self, format: &Path) -> io::Result<()> {
        let draft = self.path.join("store.format.new");
        let mut file = File::create(&draft)?;
        writeln!(file, "{FORMAT}")?;
        file.sync_all()?;
        self.publish(&draft, format)?;
        // The folder itself may be new.
        sync_folder(&self.path.join(".."))
    }

    fn publish(&self, draft: &Path, name: &Path) -> io::Result<()> {
        fs::rename(draft, name)?;
        sync_folder(&self.path)
    }
}

fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

fn create_private(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

fn io_error(path: &Path, error: &io::Error) -> StoreError {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => full(path),
        _ => StoreError::Unavailable(format!("{}: {error}; check the folder and its disk", path.display())),
    }
}

fn full(path: &Path) -> StoreError {
    let (path, room) = (path.display(), WORKING_ROOM >> 20);
    StoreError::Full(format!("the disk that holds {path} has no space left; free at least {room} MiB"))
}
