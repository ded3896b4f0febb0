//! Reads a connection string as Atlas, Compass and other drivers write it.
//!
//! No message here quotes the string, which may hold a password.

use anyhow::{Result, anyhow, bail, ensure};
use mongodb::error::ErrorKind;
use mongodb::options::{ClientOptions, ConnectionString, Tls};

const ENCODE_PASSWORD: &str = "mongo_uri is not a valid connection string; check its hosts, and percent-encode any of :/?#[]@% in its password";

/// Other drivers' names for options that this one has, in lower case.
const ALIASES: [(&str, &str); 11] = [
    ("j", "journal"),
    ("wtimeout", "wTimeoutMS"),
    ("ssl", "tls"),
    ("sslca", "tlsCAFile"),
    ("sslcafile", "tlsCAFile"),
    ("ssl_ca_certs", "tlsCAFile"),
    ("sslpemkeyfile", "tlsCertificateKeyFile"),
    ("ssl_certfile", "tlsCertificateKeyFile"),
    ("sslpemkeypassword", "tlsCertificateKeyFilePassword"),
    ("ssl_pem_passphrase", "tlsCertificateKeyFilePassword"),
    ("sslallowinvalidcertificates", "tlsAllowInvalidCertificates"),
];

/// Options that are left out, by the reason why. Leaving one out never weakens the connection.
const IGNORED: [(&str, &[&str]); 5] = [
    ("limits.timeout_ms bounds each operation", &["sockettimeoutms", "timeoutms", "maxtimems"]),
    (
        "Docent reads from the primary unless a request asks otherwise",
        &["readpreference", "readpreferencetags", "maxstalenessseconds", "slaveok"],
    ),
    (
        "the server's certificate is checked with its host name, against tlsCAFile or the usual public roots",
        &[
            "tlsallowinvalidhostnames",
            "sslallowinvalidhostnames",
            "sslinvalidhostnameallowed",
            "ssl_match_hostname",
            "ssl_cert_reqs",
            "sslvalidate",
            "sslverifycertificate",
            "tlsusesystemca",
            "tlsdisableocspendpointcheck",
            "tlsdisablecertificaterevocationcheck",
        ],
    ),
    ("Docent keeps each UUID as it is stored", &["uuidrepresentation", "guids"]),
    (
        "only other drivers have it",
        &[
            "autoreconnect",
            "connect",
            "family",
            "fsync",
            "gssapiservicename",
            "ipv6",
            "keepalive",
            "keepaliveinitialdelay",
            "maxlifetimems",
            "monitorcommands",
            "nodelay",
            "poolsize",
            "reconnectinterval",
            "reconnecttries",
            "safe",
            "serverselectiontryonce",
            "socketcheckintervalms",
            "streamtype",
            "tz_aware",
            "usenewurlparser",
            "useunifiedtopology",
            "waitqueuemultiple",
            "waitqueuesize",
        ],
    ),
];

const FLAGS: [&str; 8] = [
    "directconnection",
    "journal",
    "loadbalanced",
    "retryreads",
    "retrywrites",
    "tls",
    "tlsallowinvalidcertificates",
    "tlsinsecure",
];

/// A connection string that the driver takes, and what was left out of it.
pub(super) struct Parsed {
    pub connection: ConnectionString,
    /// Each option's name, and why.
    pub ignored: Vec<(String, &'static str)>,
}

/// An option, in the driver's terms.
struct Setting<'a> {
    /// Its name as it was written.
    written: &'a str,
    name: String,
    value: String,
}

impl<'a> Setting<'a> {
    fn new(written: &'a str, value: &str) -> Self {
        let alias = ALIASES.iter().find(|(other, _)| other.eq_ignore_ascii_case(written));
        let name = alias.map_or(written, |(_, name)| name).to_lowercase();
        let (name, value) = match (name.as_str(), value.to_lowercase().as_str()) {
            ("connect", "direct") => ("directconnection".into(), "true".into()),
            ("authmechanism", _) => (name, value.to_uppercase()),
            ("compressors", names) => {
                let names = names.replace("%2c", ",");
                let known = names.split(',').filter(|name| ["snappy", "zlib", "zstd"].contains(name));
                (name, Vec::from_iter(known).join(","))
            }
            (flag, "true" | "yes" | "1") if FLAGS.contains(&flag) => (name, "true".into()),
            (flag, "false" | "no" | "0") if FLAGS.contains(&flag) => (name, "false".into()),
            _ => (name, value.to_owned()),
        };
        Self { written, name, value }
    }

    fn why_ignored(&self) -> Option<&'static str> {
        if self.value.is_empty() {
            return Some("it names nothing that Docent has");
        }
        if self.name == "authmechanism" && self.value == "DEFAULT" {
            return Some("the mechanism is agreed with the server anyway");
        }
        if self.name == "w" && self.value == "0" {
            return Some("Docent must know whether each write was stored");
        }
        // Studio 3T keeps its own settings in the string.
        if self.name.starts_with("3t.") {
            return Some("only other tools have it");
        }
        IGNORED.iter().find(|(_, names)| names.contains(&self.name.as_str())).map(|(why, _)| *why)
    }
}

pub(super) fn parse(uri: &str) -> Result<Parsed> {
    let uri = uri.trim().trim_matches(['"', '\'']);
    ensure!(
        uri.starts_with("mongodb://") || uri.starts_with("mongodb+srv://"),
        "mongo_uri is not a valid connection string; it starts with mongodb:// or mongodb+srv://"
    );
    ensure!(
        !["<db_password>", "<password>"].iter().any(|placeholder| uri.contains(placeholder)),
        "mongo_uri still has Atlas's placeholder; put the password in its place, without the < and >"
    );
    let (base, query) = uri.split_once('?').unwrap_or((uri, ""));
    ConnectionString::parse(base).map_err(|_| anyhow!(ENCODE_PASSWORD))?;
    let refusal = |name: &str, cause: &str| {
        // What looks like an option may be the rest of a password that has a `?`.
        if query.contains('@') {
            return anyhow!(ENCODE_PASSWORD);
        }
        anyhow!("mongo_uri: the option `{}` {cause}", name.escape_debug())
    };

    let (mut kept, mut ignored) = (Vec::<Setting<'_>>::new(), Vec::new());
    let query = query.replace("&amp;", "&");
    let separator = if query.contains('&') || query.matches('=').count() < 2 { '&' } else { ';' };
    for pair in query.split(separator).filter(|pair| !pair.is_empty()) {
        let Some((name, value)) = pair.split_once('=') else { bail!(refusal(pair, "has no value")) };
        let setting = Setting::new(name, value);
        if setting.name == "authmechanism" && ["GSSAPI", "MONGODB-CR"].contains(&setting.value.as_str()) {
            bail!(refusal(name, "names a mechanism that Docent lacks; use SCRAM, X.509, AWS IAM or PLAIN"));
        }
        match (setting.why_ignored(), kept.iter().find(|earlier| earlier.name == setting.name)) {
            (Some(why), _) => ignored.push((name.to_owned(), why)),
            (None, Some(earlier)) if earlier.value == setting.value => {}
            (None, Some(_)) => bail!(refusal(name, "is given twice, with different values")),
            (None, None) => kept.push(setting),
        }
    }

    let with = |settings: &[Setting<'_>]| {
        let pairs = settings.iter().map(|Setting { name, value, .. }| format!("{name}={value}"));
        ConnectionString::parse(format!("{base}?{}", Vec::from_iter(pairs).join("&")))
            .map_err(|error| error.kind.to_string())
    };
    let cause = match with(&kept) {
        Ok(connection) => return Ok(Parsed { connection, ignored }),
        Err(cause) => cause,
    };
    // The driver does not say which option it refuses. It is the first with which the same error appears.
    let culprit = (0..kept.len()).find(|last| with(&kept[..=*last]).err().as_ref() == Some(&cause));
    let name = culprit.map_or("", |index| kept[index].written);
    Err(match cause.split_once("Unsupported option") {
        Some((_, rest)) => {
            let similar = rest.split_once("exists: ").map(|(_, name)| name.trim_end_matches('.'));
            let guess = similar.map_or_else(String::new, |name| format!(". Did you mean `{name}`?"));
            refusal(name, &format!("is not known{guess}"))
        }
        None => refusal(
            name,
            &format!("is refused: {}", cause.trim_start_matches("An invalid argument was provided: ")),
        ),
    })
}

/// The error for `options` that the driver refuses once it reads their files, in the connection string's names.
pub(super) fn unusable(options: &ClientOptions, error: &mongodb::error::Error) -> anyhow::Error {
    let cause = error.kind.to_string();
    if let (Some(Tls::Enabled(tls)), ErrorKind::Io(_) | ErrorKind::InvalidTlsConfig { .. }) =
        (&options.tls, &*error.kind)
    {
        for (name, file) in
            [("tlsCAFile", &tls.ca_file_path), ("tlsCertificateKeyFile", &tls.cert_key_file_path)]
        {
            if let Some(file) = file
                && let Err(error) = std::fs::File::open(file)
            {
                return anyhow!("mongo_uri: the option `{name}` names {}: {error}", file.display());
            }
        }
        return anyhow!(
            "mongo_uri: `tlsCAFile` or `tlsCertificateKeyFile` cannot be read: {cause}. Both are PEM. An encrypted key needs `tlsCertificateKeyFilePassword`, and the form that `openssl pkcs8 -topk8 -v2 aes256` writes"
        );
    }
    let names = [
        ("heartbeat_freq", "heartbeatFrequencyMS"),
        ("max_pool_size", "maxPoolSize"),
        ("min_pool_size", "minPoolSize"),
    ];
    anyhow!(
        "mongo_uri cannot be used: {}",
        names.iter().fold(cause, |text, (own, name)| text.replace(own, name))
    )
}

/// The first server's own failure, out of the driver's account of the whole topology.
pub(super) fn why_unreachable(kind: &ErrorKind) -> String {
    let account = kind.to_string();
    let Some((cause, _)) =
        account.split_once("Error: Kind: ").and_then(|(_, rest)| rest.split_once(", labels:"))
    else {
        return account;
    };
    format!("{cause}. Check the host and the port, and that `tls` and `tlsCAFile` suit the server")
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "mongodb://app:hunter2@db.example/shop";

    #[test]
    fn other_tools_strings_mean_what_the_drivers_own_do() {
        for (given, same_as, ignored) in [
            (
                "retryWrites=true&w=majority&appName=Cluster0",
                "retryWrites=true&w=majority&appName=Cluster0",
                "",
            ),
            ("authMechanism=DEFAULT&authSource=admin", "authSource=admin", "authMechanism"),
            ("authMechanism=scram-sha-256", "authMechanism=SCRAM-SHA-256", ""),
            ("compressors=zstd%2Clz4%2Csnappy", "compressors=zstd,snappy", ""),
            ("compressors=disabled&", "", "compressors"),
            ("ssl=True&amp;tls=true&sslCAFile=/ca.pem", "tls=true&tlsCAFile=/ca.pem", ""),
            ("connect=direct;wtimeout=50;safe=true", "directConnection=true&wTimeoutMS=50", "safe"),
            ("socketTimeoutMS=1&uuidRepresentation=standard", "", "socketTimeoutMS uuidRepresentation"),
            (
                "readPreference=nearest&3t.uriVersion=3&replicaSet=",
                "",
                "readPreference 3t.uriVersion replicaSet",
            ),
            ("proxyHost=proxy.example&proxyPort=1080", "proxyHost=proxy.example&proxyPort=1080", ""),
            ("ssl_pem_passphrase=x", "tlsCertificateKeyFilePassword=x", ""),
            (
                "authMechanism=MONGODB-AWS&authSource=%24external",
                "authMechanism=MONGODB-AWS&authSource=$external",
                "",
            ),
        ] {
            let parsed = parse(&format!(" \"{BASE}?{given}\"\n")).unwrap();
            assert_eq!(
                parsed.connection,
                ConnectionString::parse(format!("{BASE}?{same_as}")).unwrap(),
                "{given}"
            );
            assert_eq!(Vec::from_iter(parsed.ignored.into_iter().map(|(name, _)| name)).join(" "), ignored);
        }
    }

    #[test]
    fn a_refusal_names_its_cause_and_never_the_password() {
        for (uri, named) in [
            (format!("{BASE}?w=1&replicaSets=a"), "`replicaSets` is not known. Did you mean `replicaset`?"),
            (format!("{BASE}?maxPoolSize=many&w=1"), "`maxPoolSize` is refused"),
            (format!("{BASE}?authMechanism=GSSAPI"), "`authMechanism`"),
            (format!("{BASE}?tls=true&ssl=false"), "`ssl` is given twice"),
            (format!("{BASE}?tls"), "`tls` has no value"),
            ("mongodb+srv://app:<db_password>@db.example/".into(), "placeholder"),
            ("app:hunter2@db.example".into(), "mongodb://"),
            ("mongodb://app:hunter2@@db.example".into(), "percent-encode"),
            ("mongodb://app:12?hunter2=@db.example".into(), "percent-encode"),
        ] {
            let message = parse(&uri).err().unwrap().to_string();
            assert!(message.contains(named) && !message.contains("hunter2"), "{uri}: {message}");
        }
    }
}
