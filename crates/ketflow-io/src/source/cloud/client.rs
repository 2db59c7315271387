//! A connection to a store: blocking, interruptible, and silent about secrets.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;
use std::{env, iter};

use ketflow_runtime::{Error, Result, excerpt, interrupt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig, RetryError};
use tokio::runtime::Runtime;
use url::{Position, Url};

use super::object::Cache;
use super::web::Connector;
use crate::source::per_process::PerProcess;

pub const RETRIES: usize = 4;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

enum Service {
    S3(String),
    Gcs(String),
    Web(Url),
}

pub struct Client {
    service: Service,
    connection: PerProcess<Option<Arc<Connection>>>,
    pub cache: Cache,
}

struct Connection {
    store: Box<dyn ObjectStore>,
    runtime: Runtime,
}

impl Client {
    /// The client, and the key within the bucket.
    pub fn for_url(url: &str) -> Result<(Self, &str)> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let invalid = |cause: &str| Error::Argument(format!("the URL is not valid: {cause}"));
        let (service, key) = match scheme.to_lowercase().as_str() {
            "http" | "https" => {
                (Service::Web(Url::parse(url).map_err(|error| invalid(&error.to_string()))?), "")
            }
            _ if bucket.contains([':', '@']) => {
                return Err(invalid("credentials belong in environment variables"));
            }
            "s3" | "s3a" => (Service::S3(bucket.into()), key),
            "gs" | "gcs" => (Service::Gcs(bucket.into()), key),
            _ => {
                let scheme = excerpt(scheme);
                return Err(invalid(&format!(
                    "ketflow reads s3, gs, https and http, not {scheme}"
                )));
            }
        };
        Ok((Self { service, connection: PerProcess::default(), cache: Cache::default() }, key))
    }

    pub fn can_list(&self) -> bool {
        !matches!(self.service, Service::Web(_))
    }

    pub fn name(&self, key: &str) -> String {
        match &self.service {
            Service::S3(bucket) => format!("s3://{bucket}/{key}"),
            Service::Gcs(bucket) => format!("gs://{bucket}/{key}"),
            Service::Web(url) => {
                format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
            }
        }
    }

    /// Waits for a request. The outer error is an interruption or a fault in the set-up.
    pub fn call<T>(&self, request: impl AsyncFnOnce(&dyn ObjectStore) -> T) -> Result<T> {
        let connection = self.connection()?;
        let mut request = std::pin::pin!(request(&*connection.store));
        loop {
            let step = async { tokio::time::timeout(POLL_INTERVAL, &mut request).await };
            match connection.runtime.block_on(step) {
                Ok(answer) => return Ok(answer),
                Err(_) => interrupt::poll()?,
            }
        }
    }

    fn connection(&self) -> Result<Arc<Connection>> {
        let mut slot = self.connection.lock();
        if let Some(connection) = &*slot {
            return Ok(connection.clone());
        }
        let store = self.store().map_err(|error| self.explain(&error))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(slot.insert(Arc::new(Connection { store, runtime })).clone())
    }

    fn store(&self) -> object_store::Result<Box<dyn ObjectStore>> {
        // TLS needs a provider for the whole process. This fails only if there is one already.
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let retry = RetryConfig { max_retries: RETRIES, ..RetryConfig::default() };
        Ok(match &self.service {
            Service::S3(bucket) => {
                // Only an endpoint that the user sets can be plain HTTP.
                let plain = AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp);
                let allowed = env::var("AWS_ALLOW_HTTP").unwrap_or_else(|_| "true".into());
                let builder = AmazonS3Builder::from_env()
                    .with_config(plain, allowed)
                    .with_http_connector(Connector::Bucket);
                Box::new(builder.with_bucket_name(bucket).with_retry(retry).build()?)
            }
            Service::Gcs(bucket) => {
                let builder =
                    GoogleCloudStorageBuilder::from_env().with_http_connector(Connector::Bucket);
                Box::new(builder.with_bucket_name(bucket).with_retry(retry).build()?)
            }
            Service::Web(url) => {
                let options = ClientOptions::new().with_allow_http(url.scheme() == "http");
                let builder =
                    HttpBuilder::new().with_url(url.as_str()).with_client_options(options);
                Box::new(builder.with_http_connector(Connector::Web).with_retry(retry).build()?)
            }
        })
    }

    /// The store's own messages quote URLs and servers' answers, either of which can hold secrets.
    pub fn explain(&self, error: &object_store::Error) -> Error {
        let advice = match self.service {
            Service::S3(_) => "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION",
            Service::Gcs(_) => "check GOOGLE_APPLICATION_CREDENTIALS",
            Service::Web(_) => "check the URL, and whether it has expired",
        };
        let (kind, text) = match status(error) {
            Some(404) => (ErrorKind::NotFound, "the server has no such file".into()),
            Some(code @ (401 | 403)) => {
                (ErrorKind::PermissionDenied, format!("access is denied (status {code}); {advice}"))
            }
            Some(code) => (ErrorKind::Other, format!("the server answers with status {code}")),
            None => {
                let cause = self.redact(root_cause(error));
                (ErrorKind::Other, format!("the request failed: {cause}; {advice}"))
            }
        };
        Error::Io { file: None, error: io::Error::new(kind, text) }
    }

    fn redact(&self, text: String) -> String {
        let is_secret = |name: &str| {
            ["AWS_", "GOOGLE_"].iter().any(|start| name.starts_with(start))
                && ["KEY", "SECRET", "TOKEN"].iter().any(|word| name.contains(word))
        };
        let variables = env::vars_os().filter(|(name, _)| is_secret(&name.to_string_lossy()));
        let mut secrets: Vec<String> =
            variables.filter_map(|(_, value)| value.into_string().ok()).collect();
        if let Service::Web(url) = &self.service {
            let parts = [url.query(), url.password(), Some(url.username())];
            secrets.extend(parts.into_iter().flatten().map(String::from));
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets.iter().fold(text, |text, secret| text.replace(secret, "***"))
    }
}

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

fn root_cause(error: &object_store::Error) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// Whether the whole object came in answer to a range, as GCS does with one that it gunzips.
pub fn ignored_range(error: &object_store::Error) -> bool {
    // For S3 and GCS, the store keeps the type of this error private.
    matches!(error, object_store::Error::NotSupported { .. })
        || root_cause(error).starts_with("Received non-partial response")
}

/// The HTTP status of the last answer.
pub fn status(error: &object_store::Error) -> Option<u16> {
    Some(causes(error).find_map(|cause| cause.downcast_ref::<RetryError>())?.status()?.as_u16())
}
