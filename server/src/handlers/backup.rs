use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use usher_proto::calls::{Backup, Chunk};
use usher_routing::Failure;

use super::{Open, Replies};
use crate::access::Principal;
use crate::app::App;
use crate::error::{internal, unavailable};

const CHUNK_BYTES: usize = 256 << 10;
/// A backup holds a thread, and keeps old data from being removed.
const READ_WITHIN: Duration = Duration::from_secs(60);

/// Blocks while the client is slow, so that a backup is never held in memory.
struct Chunks<'a>(&'a mpsc::Sender<Chunk>);

impl Write for Chunks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = Bytes::copy_from_slice(&bytes[..bytes.len().min(CHUNK_BYTES)]);
        let size = chunk.len();
        let sent = Handle::current().block_on(self.0.send_timeout(Chunk(chunk), READ_WITHIN));
        sent.map(|()| size).map_err(|_| io::Error::other(format!("the backup was not read for {READ_WITHIN:?}")))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Open for Backup {
    async fn open(self, app: &Arc<App>, who: &Principal) -> Result<Replies<Chunk>, Failure> {
        let snapshot = app.writer.call(&who.token.owner, |core| core.store.snapshot().map_err(unavailable)).await?;
        let (chunks, mut received) = mpsc::channel(4);
        let writing = tokio::task::spawn_blocking(move || {
            let mut output = BufWriter::with_capacity(CHUNK_BYTES, Chunks(&chunks));
            usher_store::backup::write(snapshot.as_ref(), &mut output).map_err(unavailable)?;
            output.flush().map_err(unavailable)
        });
        tracing::info!(by = %who.token.id, "a backup was started");
        let chunks = async_stream::try_stream! {
            while let Some(chunk) = received.recv().await {
                yield chunk;
            }
            writing.await.map_err(internal)??;
        };
        Ok(chunks.boxed())
    }
}
