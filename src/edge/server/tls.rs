//! HTTPS from a certificate chain and its key.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::settings::TlsSettings;

/// `None` if the server speaks plain HTTP.
pub(super) fn acceptor(settings: &TlsSettings) -> anyhow::Result<Option<TlsAcceptor>> {
    let (Some(certificate), Some(key)) = (&settings.certificate, &settings.key) else { return Ok(None) };
    let pem = std::fs::read(certificate)
        .with_context(|| format!("tls.certificate: cannot read {}", certificate.display()))?;
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "tls.certificate: {} holds no PEM certificate", certificate.display());
    // Neither the path nor the parser's message is shown: either could be the key itself.
    let pem = std::fs::read(key).context("tls.key: cannot read the file")?;
    let key = PrivateKeyDer::from_pem_slice(&pem)
        .map_err(|_| anyhow!("tls.key: the file holds no unencrypted PEM private key"))?;

    let builder = ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()?;
    let mut config = builder
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("tls.key does not fit tls.certificate")?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Some(Arc::new(config).into()))
}
