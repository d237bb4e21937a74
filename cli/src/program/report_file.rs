//! The file through which a program reports its cost and its output's classification.

use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tempfile::TempDir;
use usher_client::{Job, JobError};
use usher_targets::Classification;

const READ_EVERY: Duration = Duration::from_millis(200);
const MOST_BYTES: usize = 1 << 20;

/// The file holds any number of these, so a program may append to it or replace it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Entry {
    cost_usd: Option<f64>,
    classification: Option<Classification>,
}

pub(super) struct ReportFile<'a> {
    job: &'a Job,
    folder: TempDir,
}

impl<'a> ReportFile<'a> {
    pub(super) fn new(job: &'a Job) -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("usher-job-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let file = Self { job, folder };
        File::create(file.path()).map(|_| file)
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.path().join("report.json")
    }

    /// While the program runs a fault may be half a write, so only the last reading is strict.
    pub(super) async fn follow(&self) -> ! {
        loop {
            tokio::time::sleep(READ_EVERY).await;
            drop(self.read());
        }
    }

    /// A fault fails the job, since the output may be more secret, or the cost higher, than would then be known. Its
    /// text quotes nothing from the file.
    pub(super) fn read(&self) -> Result<(), JobError> {
        let mut bytes = Vec::new();
        let size = File::open(self.path()).and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes));
        if size.map_err(|cause| format!("cannot read USHER_REPORT_FILE: {cause}"))? > MOST_BYTES {
            return Err("USHER_REPORT_FILE is larger than 1 MiB; replace it instead of appending".into());
        }
        for entry in serde_json::Deserializer::from_slice(&bytes).into_iter::<Entry>() {
            let entry = entry.map_err(|fault| {
                let example = r#"{"costUsd": 0.25, "classification": "confidential"}"#;
                format!("line {} of USHER_REPORT_FILE is not an object like {example}", fault.line().max(1))
            })?;
            entry.cost_usd.map(|usd| self.job.report_cost(usd)).transpose()?;
            entry.classification.into_iter().for_each(|level| self.job.classify_output(level));
        }
        Ok(())
    }
}

/// A job that was stopped has still cost something.
impl Drop for ReportFile<'_> {
    fn drop(&mut self) {
        drop(self.read());
    }
}
