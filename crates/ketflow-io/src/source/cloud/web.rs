//! Answers that HTTP allows and object_store refuses, put in a form that it takes.

use futures::future::BoxFuture;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

#[derive(Debug)]
pub struct Connector;

#[derive(Debug)]
struct Service(HttpClient);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Service(ReqwestConnector::default().connect(options)?)))
    }
}

impl HttpService for Service {
    fn call<'own: 'call, 'call>(
        &'own self,
        request: HttpRequest,
    ) -> BoxFuture<'call, Result<HttpResponse, HttpError>> {
        Box::pin(async move {
            let mut response = self.0.execute(request).await?;
            let headers = response.headers_mut();
            // It must be ASCII for the store, but often holds a file's name as it is.
            headers.remove("content-disposition");
            // Chunks mark their own end, so the length that the store insists on is never used.
            // Only resuming would, and that needs the ETag.
            if headers.get("transfer-encoding").is_some_and(|coding| coding == "chunked")
                && !headers.contains_key("content-length")
            {
                headers.insert("content-length", 0.into());
                headers.remove("etag");
            }
            Ok(response)
        })
    }
}
