//! How commands find the server and their token.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::runtime::Runtime;
use usher_client::Client;
use usher_proto::Call;
use usher_routing::Failure;

use crate::{Error, files, process};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Server")]
pub struct ServerArgs {
    /// The server, or several replicas separated by commas [default: http://127.0.0.1:7420]
    #[arg(long, env = "USHER_URL", value_name = "URL", value_delimiter = ',')]
    pub url: Vec<String>,
    /// A file that holds the token. Without it: USHER_TOKEN, the file in USHER_TOKEN_FILE, or for the default server
    /// its admin token
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// The certificate authority to trust in place of the system's, as PEM
    #[arg(long, env = "USHER_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

/// Where a server with no `--data-dir` keeps its data.
pub fn default_data_dir() -> Result<PathBuf, Error> {
    let missing = || Error::Usage("this user has no home folder; give --data-dir".into());
    dirs::data_dir().map(|dir| dir.join("usher")).ok_or_else(missing)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn text_of(path: &Path) -> Result<String, Error> {
    Ok(files::read(path)?.text().to_owned())
}

impl ServerArgs {
    fn urls(&self) -> Vec<String> {
        if self.url.iter().all(String::is_empty) { Self::default_urls() } else { self.url.clone() }
    }

    fn default_urls() -> Vec<String> {
        vec![format!("http://{DEFAULT_ADDRESS}")]
    }

    /// `USHER_TOKEN` comes before the other variable, as it is what people set for one command.
    pub fn given_token(&self) -> Result<Option<String>, Error> {
        match (&self.token_file, variable("USHER_TOKEN")) {
            (Some(file), _) => text_of(file).map(Some),
            (None, None) => variable("USHER_TOKEN_FILE").map(|file| text_of(Path::new(&file))).transpose(),
            (None, token) => Ok(token),
        }
    }

    /// Must be called inside a Tokio runtime.
    pub fn client(&self) -> Result<Client, Error> {
        self.client_with(&match self.given_token()? {
            Some(token) => token,
            None if self.urls() == Self::default_urls() => local_admin_token()?,
            None => {
                let message =
                    "set USHER_TOKEN or give --token-file; the local admin token is sent to the default server only";
                return Err(Error::Usage(message.into()));
            }
        })
    }

    /// A new connection to the same server, with another token.
    pub fn client_with(&self, token: &str) -> Result<Client, Error> {
        let urls = &self.urls();
        let authority = self.ca_file.as_deref().map(text_of).transpose()?;
        let client = Client::new(urls, token, authority.as_ref().map(String::as_bytes)).map_err(Failure::from)?;
        // With one address there is no failover to wait out, and a person should hear soon that it is down.
        Ok(if urls.len() == 1 { client.with_patience(Duration::from_secs(1)) } else { client })
    }

    pub fn connect(&self) -> Result<Remote, Error> {
        let runtime = process::runtime(process::cores())?;
        let client = runtime.block_on(async { self.client() })?;
        Ok(Remote { runtime, client })
    }
}

fn local_admin_token() -> Result<String, Error> {
    let dir = variable("USHER_DATA_DIR").map_or_else(default_data_dir, |dir| Ok(dir.into()))?;
    let file = dir.join(usher_server::ADMIN_TOKEN_FILE);
    // A script may have started the server only a moment ago.
    let appears = (0..20).any(|_| {
        let exists = file.exists();
        std::thread::sleep(Duration::from_millis(if exists { 0 } else { 50 }));
        exists
    });
    if !appears {
        let message =
            format!("there is no {}; start `usher serve` first, or set USHER_URL and USHER_TOKEN", file.display());
        return Err(Error::Failed(message));
    }
    text_of(&file)
}

/// How long a command that follows stored things waits for a server that has gone. They outlast a restart.
pub const RESTART: Duration = Duration::from_secs(60);

/// A client for commands that are written without `async`.
pub struct Remote {
    pub runtime: Runtime,
    pub client: Client,
}

impl Remote {
    pub fn call<C: Call>(&self, call: &C) -> Result<C::Reply, Failure> {
        self.runtime.block_on(self.client.call(call))
    }
}
