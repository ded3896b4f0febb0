//! `docent ready`.

use std::time::Duration;

use anstream::println;
use anyhow::{Context, ensure};
use clap::Args;

use super::options::{ServerOptions, SourceOptions};

const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(super) struct Ready {
    #[command(flatten)]
    options: ServerOptions,
}

impl Ready {
    pub async fn run(self) -> anyhow::Result<()> {
        let settings = self.options.settings(SourceOptions::default())?;
        let address = settings.listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:");
        let url = format!("{}://{address}/ready", settings.tls.scheme());
        // The certificate names the public host and not this address. Nothing secret is sent.
        let http =
            reqwest::Client::builder().no_proxy().timeout(TIMEOUT).tls_danger_accept_invalid_certs(true);
        let response = http.build()?.get(&url).send().await.with_context(|| format!("cannot reach {url}"))?;
        ensure!(response.status().is_success(), "{url} answered {}", response.status());
        println!("ready");
        Ok(())
    }
}
