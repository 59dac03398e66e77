//! How requests leave this machine: through which proxy, and trusting which authorities.

use std::{env, sync::LazyLock};

use harness::input::Fixable;
use hyper_util::client::proxy::matcher::Matcher;
use rustls_native_certs::{load_certs_from_paths, load_native_certs};
use ureq::{
    Proxy,
    config::ConfigBuilder,
    http::Uri,
    tls::{Certificate, RootCerts, TlsConfig},
    typestate::AgentScope,
};

const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

/// A variable of the environment that no request can be made with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WebError {
    #[error("${0} is not the address of a proxy")]
    Proxy(&'static str),
    #[error("$SSL_CERT_FILE names no file of certificates")]
    Certificates,
}

impl Fixable for WebError {
    fn fix(&self) -> String {
        match self {
            Self::Proxy(_) => "set it like http://proxy.example:3128, or unset it",
            Self::Certificates => "set it to a PEM file, or unset it",
        }
        .into()
    }
}

/// The system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`, beside Mozilla's.
static AUTHORITIES: LazyLock<Result<RootCerts, WebError>> = LazyLock::new(|| {
    let file = env::var_os("SSL_CERT_FILE").filter(|file| !file.is_empty());
    if file.is_some_and(|file| load_certs_from_paths(Some(file.as_ref()), None).certs.is_empty()) {
        return Err(WebError::Certificates);
    }
    let own = load_native_certs().certs;
    let all = own.iter().chain(webpki_root_certs::TLS_SERVER_ROOT_CERTS);
    Ok(all.map(|der| Certificate::from_der(der).to_owned()).into())
});

/// The proxy that curl would take, except that this machine is always reached directly.
fn proxy_for(uri: &Uri, read: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>, WebError> {
    let first = |names: &[&'static str]| {
        names.iter().find_map(|name| Some((*name, read(name).filter(|value| !value.is_empty())?)))
    };
    // A web server's programs get a client's `Proxy` header as `HTTP_PROXY`, so curl ignores that one.
    let own = if is_https(uri) { &["https_proxy", "HTTPS_PROXY"][..] } else { &["http_proxy"] };
    let Some((name, address)) = first(own).or_else(|| first(&["all_proxy", "ALL_PROXY"])) else {
        return Ok(None);
    };
    let exceptions = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
    let is_exempt = exceptions.trim() == "*"
        || Matcher::builder().all("http://proxy").no(exceptions).build().intercept(uri).is_none();
    if is_exempt || uri.host().is_some_and(|host| LOOPBACK.contains(&host)) {
        return Ok(None);
    }
    Proxy::new(&address).map(Some).map_err(|_| WebError::Proxy(name))
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

/// The settings of a client for this server.
pub fn client_for(uri: &Uri) -> Result<ConfigBuilder<AgentScope>, WebError> {
    let proxy = proxy_for(uri, |name| env::var(name).ok())?;
    let is_encrypted = is_https(uri) || proxy.as_ref().is_some_and(|proxy| is_https(proxy.uri()));
    let config = ureq::Agent::config_builder().proxy(proxy);
    Ok(match is_encrypted {
        true => config.tls_config(TlsConfig::builder().root_certs(AUTHORITIES.clone()?).build()),
        false => config,
    })
}

/// For a message: ` through the proxy HOST:PORT`, or nothing. A password is left out.
pub fn way_of(client: &ureq::Agent) -> String {
    let named = |proxy: &Proxy| format!(" through the proxy {}:{}", proxy.host(), proxy.port());
    client.config().proxy().map(named).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proxy_variables_are_read_as_curl_reads_them() {
        for (url, variables, expected) in [
            ("https://a.test", "HTTPS_PROXY=upper https_proxy=lower ALL_PROXY=all", "lower"),
            ("https://a.test", "http_proxy=plain", ""),
            ("https://a.test", "https_proxy= ALL_PROXY=all:1", "all"),
            ("http://a.test", "HTTP_PROXY=upper https_proxy=secure", ""),
            ("http://a.test", "http_proxy=http://me:secret@plain:1", "plain"),
            ("https://api.a.test", "https_proxy=p NO_PROXY=b.test,a.test", ""),
            ("https://a.test", "https_proxy=p no_proxy=.a.test", ""),
            ("https://nota.test", "https_proxy=p no_proxy=a.test", "p"),
            ("https://10.1.2.3", "https_proxy=p no_proxy=10.0.0.0/8", ""),
            ("https://10.1.2.3", "https_proxy=p no_proxy=*", ""),
            ("http://localhost:1", "all_proxy=p", ""),
        ] {
            let read = |name: &str| {
                let mut all = variables.split(' ').filter_map(|pair| pair.split_once('='));
                all.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
            };
            let proxy = proxy_for(&url.parse().unwrap(), read).unwrap();
            assert_eq!(proxy.as_ref().map_or("", Proxy::host), expected, "{url} {variables}");
        }
    }
}
