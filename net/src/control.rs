//! The local socket through which commands reach a running process.
//!
//! A request and its reply are one JSON document each. The socket is in the state folder, which
//! only its owner can enter.

use std::{
    fs,
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::{
        fs::symlink,
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

const SOCKET: &str = "control.sock";
/// The path of a socket is limited to about this many bytes.
const MAX_PATH: usize = 100;
const MAX_REQUEST: u64 = 256 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

/// Calls `open` with a path to the socket that is short enough, however deep the folder is.
fn reach<T>(folder: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = folder.join(SOCKET);
    if path.as_os_str().len() <= MAX_PATH {
        return open(&path);
    }
    // The usual temporary folder may itself be deep, as on macOS.
    let short = tempfile::tempdir_in("/tmp")?;
    symlink(folder.canonicalize()?, short.path().join("state"))?;
    open(&short.path().join("state").join(SOCKET))
}

/// Removes the socket when it is dropped.
pub struct Listening(PathBuf);

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Answers requests on a thread of its own. Only the holder of the store may call this.
pub fn serve<Q: DeserializeOwned, R: Serialize>(
    folder: &Path,
    answer: impl Fn(Q) -> Option<R> + Send + 'static,
) -> io::Result<Listening> {
    drop(Listening(folder.join(SOCKET)));
    let listener = reach(folder, |path| UnixListener::bind(path))?;
    let attend = move |mut stream: UnixStream| {
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream.set_write_timeout(Some(Duration::from_secs(5)))?;
        let request = serde_json::from_reader(io::BufReader::new((&stream).take(MAX_REQUEST)))?;
        answer(request).map_or(Ok(()), |reply| stream.write_all(&serde_json::to_vec(&reply)?))
    };
    std::thread::spawn(move || {
        for error in listener.incoming().filter_map(|stream| stream.and_then(&attend).err()) {
            tracing::debug!(%error, "a command was not answered");
        }
    });
    Ok(Listening(folder.join(SOCKET)))
}

/// Asks the process that is running in `folder`. An error means that none answered.
pub fn ask<R: DeserializeOwned>(folder: &Path, request: &impl Serialize) -> io::Result<R> {
    let mut stream = reach(folder, |path| UnixStream::connect(path))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(&serde_json::to_vec(request)?)?;
    stream.shutdown(Shutdown::Write)?;
    Ok(serde_json::from_reader(io::BufReader::new(stream))?)
}
