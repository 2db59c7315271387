//! The HTTP client for web servers. It tells no host where a redirect came from, and puts answers
//! that HTTP allows and object_store refuses in a form that it takes.

use std::time::Duration;

use futures::future::BoxFuture;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
};
use reqwest::StatusCode;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Connector {
    pub https_only: bool,
}

#[derive(Debug)]
struct Service(HttpClient);

impl HttpConnector for Connector {
    /// The store's options cannot turn off `Referer`, which would pass on a signed URL's query.
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = reqwest::Client::builder()
            .referer(false)
            .https_only(self.https_only)
            .user_agent(concat!("ketflow/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_LIMIT)
            .read_timeout(SILENCE_LIMIT)
            .http1_only()
            // Ranges count stored bytes, whichever features another crate turns on.
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate()
            .build()
            .map_err(|error| object_store::Error::Generic {
                store: "HTTP",
                source: error.into(),
            })?;
        Ok(HttpClient::new(Service(HttpClient::new(client))))
    }
}

impl HttpService for Service {
    fn call<'own: 'call, 'call>(
        &'own self,
        request: HttpRequest,
    ) -> BoxFuture<'call, Result<HttpResponse, HttpError>> {
        Box::pin(async move {
            let mut response = self.0.execute(request).await?;
            let is_range = response.status() == StatusCode::PARTIAL_CONTENT;
            let headers = response.headers_mut();
            // It must be ASCII for the store, but often holds a file's name as it is.
            headers.remove("content-disposition");
            // Chunks mark their own end, but the store insists on a length.
            if headers.get("transfer-encoding").is_some_and(|coding| coding == "chunked")
                && !headers.contains_key("content-length")
            {
                headers.insert("content-length", 0.into());
                // With an ETag, it would resume a whole file by that length. A range has its own.
                if !is_range {
                    headers.remove("etag");
                }
            }
            Ok(response)
        })
    }
}
