//! Standard output, in the format that was asked for.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::render::table::{Cell, Table};
use crate::{Error, Exit};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    Text,
    /// One object on each line
    Json,
    /// One document for each answer
    Yaml,
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct OutputArgs {
    /// How to print
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    pub format: Format,
}

/// Buffered. Once the reader has gone, as `head` does, what is written is dropped, so that a command still ends
/// with its true exit code.
pub struct Output {
    format: Format,
    stream: Option<BufWriter<Box<dyn Write + Send>>>,
}

impl Output {
    pub fn new(OutputArgs { format }: OutputArgs) -> Self {
        let stream: Box<dyn Write + Send> = match format {
            Format::Text => Box::new(anstream::stdout()),
            Format::Json | Format::Yaml => Box::new(io::stdout()),
        };
        Self { format, stream: Some(BufWriter::with_capacity(64 << 10, stream)) }
    }

    /// Prints `value` as data, or as the styled lines that `text` makes.
    pub fn emit(&mut self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<(), Error> {
        let format = self.format;
        self.write(|stream| match format {
            Format::Text => stream.write_all(text().as_bytes()),
            Format::Json => serde_json::to_writer(&mut *stream, value).map_err(io::Error::from).and(writeln!(stream)),
            Format::Yaml => write!(stream, "---\n{}", yaml(value)?),
        })
    }

    /// Prints a successful command's one answer.
    pub fn finish(mut self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<Exit, Error> {
        self.emit(value, text).and_then(|()| self.flush()).map(|()| Exit::Success)
    }

    /// Prints and flushes some `items`: the `data` of each, or for people its `row` of `table`.
    pub fn rows<T, D: Serialize>(
        &mut self,
        table: &mut Table,
        items: &[T],
        data: impl Fn(&T) -> &D,
        row: impl Fn(&T) -> Vec<Cell>,
    ) -> Result<(), Error> {
        match self.format {
            Format::Text => self.remark(&table.lines(items.iter().map(row)))?,
            _ => items.iter().try_for_each(|item| self.emit(data(item), String::new))?,
        }
        self.flush()
    }

    /// Whether the reader has gone.
    pub fn is_unread(&self) -> bool {
        self.stream.is_none()
    }

    /// Prints styled lines that are for people only.
    pub fn remark(&mut self, text: &str) -> Result<(), Error> {
        if self.format == Format::Text { self.write(|stream| stream.write_all(text.as_bytes())) } else { Ok(()) }
    }

    /// Call this last: a write that fails when the buffer is dropped is not reported.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.write(Write::flush)
    }

    fn write(
        &mut self,
        write: impl FnOnce(&mut BufWriter<Box<dyn Write + Send>>) -> io::Result<()>,
    ) -> Result<(), Error> {
        match self.stream.as_mut().map_or(Ok(()), write) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.stream = None;
                Ok(())
            }
            result => result.map_err(Error::Write),
        }
    }
}

/// By way of JSON, because only its serializer knows what a payload's raw text is.
pub fn yaml(value: &impl Serialize) -> io::Result<String> {
    serde_saphyr::to_string(&serde_json::to_value(value)?).map_err(io::Error::other)
}

/// Prints bytes as they are.
pub fn print(bytes: &[u8]) -> Result<(), Error> {
    let mut output = Output::new(OutputArgs { format: Format::Json });
    output.write(|stream| stream.write_all(bytes))?;
    output.flush()
}

/// Prints styled lines on standard error. If that fails, there is nowhere left to say so.
pub fn eprint(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Asks at the terminal. Anything but a yes, the end of input too, is a no.
pub fn agrees(question: &str) -> bool {
    eprint(&format!("{question} [y/N] "));
    let typed = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(typed.trim().to_ascii_lowercase().as_str(), "y" | "yes")
}
