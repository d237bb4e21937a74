//! From paths to text, and from text to a registry.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;
use usher_input::words::join;
use usher_input::{Invalid, MAX_FILE_BYTES, Source};
use usher_registry::{Documents, Registry};

use crate::Error;

const EXTENSIONS: [&str; 5] = ["yaml", "yml", "json", "jsonl", "ndjson"];

static STDIN_TAKEN: AtomicBool = AtomicBool::new(false);

/// Reads a file, or standard input for `-`. The text is UTF-8, or UTF-16 with a byte order mark.
pub fn read(path: &Path) -> Result<Source, Error> {
    if path == Path::new("-") {
        if STDIN_TAKEN.swap(true, Ordering::Relaxed) {
            return Err(Error::Usage("standard input can be read only once; give - for one file at most".into()));
        }
        return decode("<stdin>", io::stdin().lock(), 0);
    }
    if path.is_dir() {
        return Err(Error::Usage(format!("{} is a folder; give one file", path.display())));
    }
    let file = File::open(path).map_err(unreadable(path))?;
    let size = file.metadata().map_err(unreadable(path))?.len();
    decode(&path.to_string_lossy(), file, size)
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Read { name: path.display().to_string(), source }
}

fn decode(name: &str, reader: impl Read, size: u64) -> Result<Source, Error> {
    let too_large =
        || Error::Usage(format!("{name} is larger than the limit of {} MiB; split it", MAX_FILE_BYTES >> 20));
    if size > MAX_FILE_BYTES as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
    decoder.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable(Path::new(name)))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(too_large());
    }
    String::from_utf8(bytes).map(|text| Source::new(name, text)).map_err(|error| {
        let source = Source::new(name, String::from_utf8_lossy(error.as_bytes()));
        let offset = Some(error.utf8_error().valid_up_to());
        let invalid = Invalid { offset, ..Invalid::new("this byte is not UTF-8; save the file as UTF-8") };
        Error::in_file(&source, source.locate(invalid))
    })
}

/// Reads each path. A folder stands for the YAML and JSON files directly in it, in order of name.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Source>, Error> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() { files.extend(files_in(path)?) } else { files.push(path.clone()) }
    }
    files.iter().map(|file| read(file)).collect()
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(unreadable(folder))?;
    files.retain(|file| {
        let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_data =
            file.extension().is_some_and(|end| EXTENSIONS.iter().any(|known| end.eq_ignore_ascii_case(known)));
        is_data && !is_hidden && !file.is_dir()
    });
    if files.is_empty() {
        let endings = EXTENSIONS.join(", .");
        return Err(Error::Usage(format!("the folder {} has no file that ends in .{endings}", folder.display())));
    }
    files.sort();
    Ok(files)
}

/// The fleet and the policy that `paths` describe together.
pub fn registry(paths: &[PathBuf]) -> Result<Registry, Error> {
    let (sources, mut registry) = (read_all(paths)?, Registry::default());
    let documents = Documents::read(&sources).map_err(|located| Error::among(&sources, located))?;
    if documents.documents.is_empty() {
        let names = join(sources.iter().map(Source::name), ", ");
        return Err(Error::Usage(format!(
            "the fleet in {names} is empty; write a Target and its Runners, or a policy"
        )));
    }
    documents.apply_to(&mut registry).map_err(|located| Error::among(&sources, located))?;
    Ok(registry)
}
