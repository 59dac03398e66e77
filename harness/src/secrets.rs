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

/// A whole value, or all that follows a key's prefix, that documentation writes in place of a secret.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:<[^<>]+>|(?i:your[-_ ][a-z_ -]+)|\.\.\.|[A-Z0-9]+EXAMPLE|(?:[a-z]{2,6}[-_]){0,3}(?:[xX]{4,}[-_]?)+)$")
        .expect("valid regex")
});
/// Words and short numbers, as in `sk_customer_dimension_id` and `sk-learn-RandomForest`.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:[sr]k|gh[pousr]|github_pat|hf)(?:[-_]+(?:[a-z]{1,16}|[A-Z]{1,16}|(?:[A-Z]?[a-z]{3,16})(?:[A-Z][a-z]{1,16}){0,5})?[0-9]{0,4})+$")
        .expect("valid regex")
});

/// Whether a match of [`KEYS`] is neither a name nor a placeholder.
fn is_key(found: &str) -> bool {
    match found.starts_with("-----") {
        true => found
            .split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c))
            .any(|run| run.len() >= 40),
        false => !NAME.is_match(found) && !PLACEHOLDER.is_match(found),
    }
}

/// The keys in a text.
pub fn keys_in(text: &str) -> impl Iterator<Item = &str> {
    KEY.find_iter(text).map(|found| found.as_str()).filter(|found| is_key(found))
}

/// What comes before a secret in a shell, in settings or in a request. It errs towards taking too much.
static BEFORE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let starts = concat!(
        r#"(?i:(?:passw(?:or)?d|passphrase|[_.-]pass|[_.-]pwd|secret\w*|credentials?|(?:api|access|private|auth)[_-]?key|token)["']?\s*[:=]\s*)"#,
        r"|\b[A-Z][A-Z0-9_]*_KEY=|(?i:--(?:password|token|secret|api-key)[ =]|\bbearer\s+|authorization:\s*\w+\s+|\bpassword is )",
        r"|\s(?:-u|--user)[ =][^\s:]+:|\b(?:mysql\w*|mariadb)\b[^\n]*?\s-p|://[^\s/:@]+:",
    );
    Regex::new(&format!(r#"({starts})(?:"[^"\n]{{4,}}"|'[^'\n]{{4,}}'|[^\s"'$<{{(@]{{4,}})"#))
        .expect("valid regex")
});

/// A text, such as a transcript, with a mark in place of each key, password and token.
pub fn without_secrets(text: &str) -> String {
    let without_keys =
        keys_in(text).fold(text.to_owned(), |text, key| text.replace(key, "[secret]"));
    BEFORE_SECRET.replace_all(&without_keys, "$1[secret]").into_owned()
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
            "ghp_your_new_github_token_here",
            "sk_customer_dimension2_id",
            "sk-learn-RandomForestClassifier",
            "rk_inventory_2024_snapshot",
            "ghp_xxxxxxxxxxxxxxxxxxxxxxxx",
            "sk-your-api-key-goes-here",
            "AKIAIOSFODNN7EXAMPLE",
            "-----BEGIN RSA PRIVATE KEY-----\n...\n-----END RSA PRIVATE KEY-----",
        ] {
            assert_eq!(keys_in(text).count(), 0, "{text}");
        }
        assert_eq!(keys_in("glpat-aB3dE5gH-9kL1mN3p_R5t").count(), 1);
        for value in
            ["Host=example.com;Password=Zq81kk", "ChangeMe2024!q7", "<7hG!k2pQz9", "q7RxXXx4Vb8"]
        {
            let settings = format!(r#"{{"env": {{"DB_PASSWORD": "{value}"}}}}"#);
            assert!(redacted(&HarnessPath::new("a.json").unwrap(), &settings).is_some(), "{value}");
        }
        let tail = "q7Rt2mZx9Lw4Vb8Nc3Kd";
        for start in ["sk-", "sk-ant-api03-", "sk_live_", "ghp_", "-----BEGIN PRIVATE KEY-----\n"] {
            assert_eq!(keys_in(&format!("Use {start}{tail}{tail}")).count(), 1, "{start}");
        }
    }

    #[test]
    fn a_secret_in_a_shell_session_is_taken_out() {
        for start in [
            "AWS_SECRET_ACCESS_KEY=",
            "SIGNING_KEY=",
            "PGPASSWORD=",
            "DB_PASS='",
            "curl -u bob:",
            "Authorization: Basic ",
            "mysql -h db -p",
            "pg://me:",
        ] {
            let clean = without_secrets(&format!("{start}horsebattery' next"));
            assert!(!clean.contains("horse") && clean.ends_with("next"), "{clean}");
        }
        let plain = "Pass the token to $NEXT; max_tokens = 4096, password=$PASSWORD";
        assert_eq!(without_secrets(plain), plain);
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
