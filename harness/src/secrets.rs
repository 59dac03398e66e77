//! Secrets, in text and in settings.

use std::sync::LazyLock;

use protocol::{HarnessPath, Syntax};
use regex::Regex;
use serde_json::Value;

/// The forms that keys have. A match may still be a name or a placeholder; see [`is_key`].
pub const KEYS: &str = concat!(
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*?PRIVATE KEY-----|.*)|\b(?:AKIA|ASIA)[0-9A-Z]{16}|\b[sr]k[-_][\w-]{16,}|\bgh[pousr]_\w{20,}",
    r"|\bgithub_pat_\w{20,}|\bglpat-[\w-]{16,}|\bxox[a-z]-[\w-]{10,}|\bAIza[\w-]{30,}|\bhf_\w{30,}",
    r"|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
);

static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(KEYS).expect("valid regex"));
static IN_URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(://[^\s/:@]+:)[^\s/@$]+@").expect("valid regex"));
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(token|secret|password|passwd|credentials?|authorization|api.?key|_key|_pat)$")
        .expect("valid regex")
});

/// Outside variables and headers, a name such as `primary_key` or `stop_token` is no secret's.
static SURE_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(^token|secret|password|api.?key)$").expect("valid regex"));

static RANDOM_RUN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[A-Za-z0-9+/]{10,}").expect("valid regex"));
/// How documentation marks a value as not real.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)example|your[-_]|placeholder|xxxx|changeme|\.\.\.").expect("valid regex")
});

/// Whether a match of [`KEYS`] has a part that could be random: ten characters in a row with a
/// digit or a capital after the first, or twenty of any kind. `sk_customer_dimension_id` has none.
fn is_key(found: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= 20 || run[1..].contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
    };
    // A whole private key is long enough to hold any short word by chance.
    if found.starts_with("-----") {
        return RANDOM_RUN.find_iter(found).any(|run| run.len() >= 40);
    }
    !PLACEHOLDER.is_match(found) && RANDOM_RUN.find_iter(found).any(|run| is_random(run.as_str()))
}

/// The keys in a text.
pub fn keys_in(text: &str) -> impl Iterator<Item = &str> {
    KEY.find_iter(text).map(|found| found.as_str()).filter(|found| is_key(found))
}

/// Each literal value under a key that is named like a secret, with a variable's name for it.
fn literals(parent: &str, value: &Value, found: &mut Vec<(String, String)>) {
    value.as_array().into_iter().flatten().for_each(|item| literals(parent, item, found));
    let names = if ["env", "headers", "http_headers"].contains(&parent) {
        &SECRET_NAME
    } else {
        &SURE_NAME
    };
    for (key, value) in value.as_object().into_iter().flatten() {
        match value.as_str().map(|text| text.trim_start_matches("Bearer ")) {
            Some(text)
                if names.is_match(key)
                    && text.len() >= 6
                    && !text.contains('$')
                    && !text.starts_with('<')
                    && !PLACEHOLDER.is_match(text)
                    && !parent.starts_with("env_")
                    && text != key =>
            {
                found.push((
                    text.to_owned(),
                    key.to_uppercase().replace(|c: char| !c.is_alphanumeric(), "_"),
                ));
            }
            _ => literals(key, value, found),
        }
    }
}

/// A file's text with a variable in place of each secret. `None` if it has none.
pub fn redacted(path: &HarnessPath, text: &str) -> Option<String> {
    let mut found = Vec::new();
    Syntax::of(path)
        .and_then(|syntax| syntax.read(text).ok())
        .iter()
        .for_each(|settings| literals("", settings, &mut found));
    let named = found.iter().fold(text.to_owned(), |text, (secret, name)| {
        text.replace(secret, &format!("${{{name}}}"))
    });
    let clean = KEY.replace_all(&named, |found: &regex::Captures| {
        if is_key(&found[0]) { "${SECRET}".into() } else { found[0].to_owned() }
    });
    // In prose, an address with a password is nearly always an example.
    let clean = if Syntax::of(path).is_some() {
        IN_URL.replace_all(&clean, "$1$${PASSWORD}@")
    } else {
        clean.clone()
    };
    (clean != text).then(|| clean.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_told_from_a_name_or_a_placeholder() {
        for text in [
            "sk_customer_dimension_id",
            "sk-folding-cube-spinner",
            "rk_inventory_2024_snapshot",
            "ghp_xxxxxxxxxxxxxxxxxxxxxxxx",
            "sk-your-api-key-goes-here",
            "AKIAIOSFODNN7EXAMPLE",
            "-----BEGIN RSA PRIVATE KEY-----\n...\n-----END RSA PRIVATE KEY-----",
        ] {
            assert_eq!(keys_in(text).count(), 0, "{text}");
        }
        let tail = "q7Rt2mZx9Lw4Vb8Nc3Kd";
        for start in ["sk-", "sk-ant-api03-", "sk_live_", "ghp_", "-----BEGIN PRIVATE KEY-----\n"] {
            assert_eq!(keys_in(&format!("Use {start}{tail}{tail}")).count(), 1, "{start}");
        }
    }

    #[test]
    fn secrets_go_and_settings_that_only_look_like_them_stay() {
        let redact = |text| redacted(&HarnessPath::new("a.json").unwrap(), text);
        assert_eq!(
            redact(
                r#"{"primary_key": "customer_id", "stop_token": "</answer>", "env_http_headers": {"X-Api-Key": "MY_VARIABLE"}}"#
            ),
            None
        );
        assert_eq!(
            redact(r#"{"env": {"GH_PAT": "abcdef1"}, "url": "pg://me:pw@db"}"#).unwrap(),
            r#"{"env": {"GH_PAT": "${GH_PAT}"}, "url": "pg://me:${PASSWORD}@db"}"#
        );
    }
}
