//! Moving a harness between a folder and memory.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use protocol::{File, Harness, HarnessPath, Manifest};

use crate::input::{Mistake, Source};

/// A base travels as one record, and every rollout with a new harness writes it out.
const MAX_BYTES: u64 = 24 << 20;
const MAX_FILES: usize = 10_000;
/// Tools leave these behind. They are no part of a harness.
const LITTER: [&str; 4] = [".git", ".evolvenet", "__pycache__", ".DS_Store"];

/// Reads a folder. A link is followed only to a file inside it.
pub fn read(root: &Path) -> Result<Harness, Mistake> {
    read_some(root, |_| true)
}

/// The same, without the files and folders that `wanted` turns down. It gets relative paths.
pub(crate) fn read_some(
    root: &Path,
    mut wanted: impl FnMut(&Path) -> bool,
) -> Result<Harness, Mistake> {
    let real_root = root.canonicalize().ok().filter(|root| root.is_dir()).ok_or_else(|| {
        Mistake::new(root, "there is no such folder", "name the folder that holds the harness")
    })?;
    let is_litter = |name: &std::ffi::OsStr| LITTER.iter().any(|litter| name == *litter);
    let walk = walkdir::WalkDir::new(root).min_depth(1).into_iter();
    let (mut harness, mut total) = (Harness::default(), 0);
    for entry in walk.filter_entry(|entry| {
        !is_litter(entry.file_name()) && entry.path().strip_prefix(root).is_ok_and(&mut wanted)
    }) {
        let entry = entry.map_err(|error| Mistake::new(root, error, "make the folder readable"))?;
        let path = entry.path();
        if entry.file_type().is_dir() {
            continue;
        }
        if !path.is_file() || !path.canonicalize().is_ok_and(|real| real.starts_with(&real_root)) {
            let problem = "this is neither a file nor a link to a file inside the harness";
            return Err(Mistake::new(path, problem, "replace it with a copy, or remove it"));
        }
        let unreadable = |error| Mistake::new(path, error, "make the file readable");
        let metadata = fs::metadata(path).map_err(unreadable)?;
        total += metadata.len();
        if total > MAX_BYTES || harness.files().len() >= MAX_FILES {
            let problem =
                format!("a harness is limited to {MAX_FILES} files and {} MiB", MAX_BYTES >> 20);
            return Err(Mistake::new(root, problem, "keep data and dependencies outside it"));
        }
        let name = path.strip_prefix(root).ok().and_then(Path::to_str);
        let name = name.ok_or_else(|| Mistake::new(path, "the name is not UTF-8", "rename it"))?;
        let name =
            HarnessPath::new(name).map_err(|error| Mistake::new(path, error, "rename it"))?;
        let executable = metadata.permissions().mode() & 0o100 != 0;
        harness.insert(name, File::new(fs::read(path).map_err(unreadable)?, executable));
    }
    Ok(harness)
}

/// Reads a folder that is to be a base, and checks its manifest.
pub fn read_base(root: &Path) -> Result<Harness, Mistake> {
    checked(read(root)?, root)
}

pub(crate) fn checked(harness: Harness, root: &Path) -> Result<Harness, Mistake> {
    Manifest::of(&harness).map_err(|error| {
        let text = harness.text(Manifest::FILE).unwrap_or_default().to_owned();
        Source { file: root.join(Manifest::FILE), text }.toml_mistake(&error)
    })?;
    Ok(harness)
}

/// Writes a harness into a new or empty folder.
pub fn write(harness: &Harness, root: &Path) -> io::Result<()> {
    fs::create_dir_all(root)?;
    for (path, file) in harness.files() {
        let target = root.join(path.as_str());
        fs::create_dir_all(target.parent().unwrap_or(root))?;
        fs::write(&target, file.bytes())?;
        if file.executable() {
            fs::set_permissions(&target, fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

/// Replaces a file so that a crash leaves either the old content or the new.
pub fn write_atomically(target: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let folder = target.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    fs::File::open(folder)?.sync_all()
}
