//! Collects what a process writes, so that it never blocks and a test can wait for some text.

use std::io::{ErrorKind, Read};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use crate::DEADLINE;

/// Everything read so far from a pipe or a terminal.
pub struct Stream(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    bytes: Vec<u8>,
    closed: bool,
}

impl Stream {
    /// Reads `source` to its end in the background.
    pub fn drain(mut source: impl Read + Send + 'static) -> Self {
        let stream = Self(Arc::default());
        let shared = Arc::clone(&stream.0);
        thread::spawn(move || {
            let (state, changed) = &*shared;
            let mut buffer = [0; 8192];
            loop {
                match source.read(&mut buffer) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    // A terminal ends with an error, where a pipe reads nothing.
                    Ok(0) | Err(_) => break,
                    Ok(length) => state.lock().unwrap().bytes.extend(&buffer[..length]),
                }
                changed.notify_all();
            }
            state.lock().unwrap().closed = true;
            changed.notify_all();
        });
        stream
    }

    /// The text so far.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.0.lock().unwrap().bytes).into_owned()
    }

    /// Waits until `find` accepts the text so far. `None` if the stream or the time ends first.
    pub fn wait_for<T>(&self, find: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.wait_until(|state| find(&String::from_utf8_lossy(&state.bytes)).is_some());
        find(&self.text())
    }

    /// Waits until every writer has closed its end. `None` if the time ends first.
    pub fn wait_for_end(&self) -> Option<String> {
        self.wait_until(|_| false).then(|| self.text())
    }

    /// Returns whether `done` held, or the stream closed, in time.
    fn wait_until(&self, done: impl Fn(&State) -> bool) -> bool {
        let (state, changed) = &*self.0;
        let pending = |state: &mut State| !state.closed && !done(state);
        !changed.wait_timeout_while(state.lock().unwrap(), DEADLINE, pending).unwrap().1.timed_out()
    }
}

/// What follows `prefix` on each complete line that starts with it.
pub(crate) fn after_prefix<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    lines.filter_map(|line| line.strip_prefix(prefix)).collect()
}
