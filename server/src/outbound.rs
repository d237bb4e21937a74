//! Posting JSON to a service that the operator has named.

use std::path::Path;
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Response};
use url::Url;

use crate::{StartError, data_dir};

pub(crate) struct Outbound {
    client: Client,
    url: Url,
    token: Option<String>,
}

impl Outbound {
    /// `flag` is the setting that gave the address.
    pub(crate) fn new(flag: &str, url: Url, token_file: Option<&Path>, timeout: Duration) -> Result<Self, StartError> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(StartError::Setting(format!("{flag} starts with http:// or https://")));
        }
        // A body may hold users' data, so it goes to the configured address and nowhere else.
        let client = Client::builder().timeout(timeout).redirect(reqwest::redirect::Policy::none()).no_proxy().build();
        let client =
            client.map_err(|cause| StartError::Setting(format!("the client for {flag} cannot start: {cause}")))?;
        Ok(Self { client, url, token: token_file.map(data_dir::read_secret).transpose()? })
    }

    pub(crate) async fn post(&self, json: Vec<u8>) -> reqwest::Result<Response> {
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(json);
        self.token.iter().fold(request, RequestBuilder::bearer_auth).send().await
    }
}
