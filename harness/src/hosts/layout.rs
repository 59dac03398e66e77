//! The files that a host is given, with notes on how they came about.

use protocol::{File, Harness, HarnessPath};

use super::{
    Host, mcp,
    parts::{Part, part, plugin_of},
};

#[derive(Default)]
pub struct Layout {
    pub files: Harness,
    /// What was changed on the way, and what the host cannot express.
    pub notes: Vec<String>,
}

/// A plugin's text, with `top` and the plugin's folder in place of the variable that stood for both.
pub(super) fn rooted(text: &str, top: &str, plugin: &str) -> String {
    let folder = format!("{top}/{plugin}");
    let text = text.replace("$CLAUDE_PLUGIN_ROOT", "${CLAUDE_PLUGIN_ROOT}");
    text.replace("${CLAUDE_PLUGIN_ROOT}", folder.trim_end_matches('/'))
}

impl Layout {
    pub(super) fn put(&mut self, path: &str, file: File) {
        // A folder on the way may be a link, as `.claude/skills` often is.
        let real = self.files.real_path(path).filter(|_| self.files.get(path).is_none());
        match HarnessPath::new(path).map(|path| real.unwrap_or(path)) {
            Ok(path)
                if self.files.get(path.as_str()).is_none_or(|there| *there == file)
                    && !self.files.obstructs(&path) =>
            {
                self.files.insert(path, file)
            }
            _ => self
                .notes
                .push(format!("{path}: another file has that place, so this one is left out")),
        }
    }

    pub(super) fn lose(
        &mut self,
        path: impl std::fmt::Display,
        losses: impl IntoIterator<Item = String>,
    ) {
        self.notes.extend(losses.into_iter().map(|loss| format!("{path}: {loss}")));
    }

    /// The servers of all of a harness's MCP files. `top` is how they name the harness's folder.
    pub(super) fn servers(&mut self, harness: &Harness, top: &str) -> mcp::Servers {
        let mut servers = mcp::Servers::new();
        for (path, file) in harness.files().filter(|(path, _)| part(path, harness) == Part::Mcp) {
            let mut losses = Vec::new();
            let plugin = plugin_of(path, harness).unwrap_or_default();
            let text = rooted(file.text().unwrap_or_default(), top, plugin);
            servers.extend(mcp::read(path, &text, &mut losses));
            self.lose(path, losses);
        }
        servers
    }

    pub(super) fn put_servers(
        &mut self,
        host: Host,
        form: Host,
        path: Option<&str>,
        servers: &mcp::Servers,
    ) {
        let mut losses = Vec::new();
        match path {
            _ if servers.is_empty() => {}
            None => losses.push(format!(
                "{host} has no MCP, so these are left out: {}",
                Vec::from_iter(servers.keys().cloned()).join(", ")
            )),
            Some(path) => self.put(path, File::from_text(mcp::write(form, servers, &mut losses))),
        }
        losses.extend(
            (host == Host::Hermes && !servers.is_empty()).then(|| {
                "hermes reads them from ~/.hermes/config.yaml only; copy them there".into()
            }),
        );
        self.lose("MCP servers", losses);
    }
}
