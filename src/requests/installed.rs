//! Asking a project's node what it runs.

use harness::diff;
use protocol::{Digest, HarnessPath, Tags};

use super::{Installed, Request, node::ask};
use crate::{
    error::{Result, cannot},
    packed::Packed,
    project::{
        Project,
        deployment::{Deployment, with_files},
    },
    state::RESTORED,
    text::some_of,
};

impl Installed {
    pub fn of(project: &Project) -> Result<Self> {
        ask::<Self>(project, Request::Installed { start_from: None })?.after_restore(project)
    }

    /// A backup's record of the harness folder may be of another copy, such as the one before a new
    /// clone. A file that is as the base has it is then nobody's edit.
    fn after_restore(self, project: &Project) -> Result<Self> {
        let mark = project.home.folder.join(RESTORED);
        if mark.exists()
            && let Ok(files) = project.read_harness()
        {
            let (base, entries) = (&self.variant.base, &self.variant.entries);
            let mut deployment =
                Deployment::open(&project.home, &project.harness_folder(), entries)?;
            let is_base = |path: &HarnessPath| files.get(path.as_str()) == base.get(path.as_str());
            deployment.accept(with_files(deployment.written(), base, is_base))?;
            std::fs::remove_file(&mark).map_err(cannot("remove", &mark))?;
        }
        Ok(self)
    }

    /// The same, after a look at the harness folder. Until something is adopted, the folder is the
    /// base. After that, edits to it count only through `propose`, and this says so.
    pub fn minding_folder(project: &Project) -> Result<Self> {
        if !project.harness_folder().exists()
            && let Some(installed) =
                Some(Self::of(project)?).filter(|installed| installed.team.is_some())
        {
            return Ok(installed);
        }
        let files = project.read_harness()?;
        let start_from = Some(Packed(files.clone()));
        let installed =
            ask::<Self>(project, Request::Installed { start_from })?.after_restore(project)?;
        let mut deployment =
            Deployment::open(&project.home, &project.harness_folder(), &installed.variant.entries)?;
        if installed.is_untouched {
            deployment.accept_as_original(files)?;
            return Ok(installed);
        }
        let edited = diff::changed_paths(deployment.written(), &files);
        if !edited.is_empty() {
            let names = some_of(&Vec::from_iter(edited.iter().map(|path| path.as_str())), 3);
            let version = installed.version;
            project.observer.note(&format!("note: your edits to {names} are not in version {version}; `evolvenet propose` tries them"));
        }
        Ok(installed)
    }

    /// The project's tags, with the roster's team if it is in a network.
    pub fn tags(&self, project: &Project) -> Tags {
        project.tags(self.team.as_deref())
    }

    /// Whether the agent with this fingerprint is noisy, if that has been measured.
    pub fn is_noisy(&self, agent: Digest) -> Option<bool> {
        self.measured.filter(|(known, _)| *known == agent).map(|(_, is_noisy)| is_noisy)
    }
}
