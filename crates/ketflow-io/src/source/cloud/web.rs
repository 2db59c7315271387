//! The HTTP clients. They tell no host where a redirect came from. The one for web servers also puts
//! answers that HTTP allows and object_store refuses in a form that it takes.

use std::time::Duration;

use futures::future::BoxFuture;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientConfigKey as Key, ClientOptions};
use reqwest::{Certificate, NoProxy, Proxy, StatusCode};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const TRUE: [&str; 5] = ["1", "true", "on", "yes", "y"];

#[derive(Debug)]
pub enum Connector {
    Web,
    /// For S3 and GCS, and the services that give their credentials.
    Bucket,
}

#[derive(Debug)]
struct Service(HttpClient);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let option = |key| options.get_config_value(&key);
        let is_on = |key| option(key).is_some_and(|value| TRUE.contains(&&*value.to_lowercase()));
        // The store's options cannot turn off `Referer`, which would pass on a signed URL's query.
        let mut builder = reqwest::Client::builder()
            .referer(false)
            .user_agent(concat!("ketflow/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_LIMIT)
            .read_timeout(SILENCE_LIMIT)
            .http1_only()
            // Ranges count stored bytes, whichever features another crate turns on.
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate()
            .https_only(!is_on(Key::AllowHttp))
            .danger_accept_invalid_certs(is_on(Key::AllowInvalidCertificates));
        // The store asks for a short one where it looks for the machine's role.
        if let Some(Ok(seconds)) =
            option(Key::ConnectTimeout).map(|limit| limit.trim_end_matches('s').parse())
        {
            builder = builder.connect_timeout(Duration::from_secs(seconds));
        }
        if let Some(url) = option(Key::ProxyUrl) {
            let excluded = option(Key::ProxyExcludes).and_then(|list| NoProxy::from_string(&list));
            builder = builder.proxy(Proxy::all(url).map_err(setup_error)?.no_proxy(excluded));
        }
        if let Some(pem) = option(Key::ProxyCaCertificate) {
            let certificate = Certificate::from_pem(pem.as_bytes()).map_err(setup_error)?;
            builder = builder.tls_certs_merge([certificate]);
        }
        let client = HttpClient::new(builder.build().map_err(setup_error)?);
        Ok(if matches!(self, Self::Web) { HttpClient::new(Service(client)) } else { client })
    }
}

fn setup_error(error: reqwest::Error) -> object_store::Error {
    object_store::Error::Generic { store: "HTTP", source: error.into() }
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
