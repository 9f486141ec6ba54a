//! Names a process by its script, module or program. Never by its arguments: they hold secrets.

use crate::text;

/// `arguments` are each ended by a NUL, and may be cut short.
pub fn from_arguments(arguments: &[u8]) -> String {
    let mut words = arguments.split(|&byte| byte == 0);
    // A process that sets its title puts any text here, so only the first word is safe.
    let title = words.next().unwrap_or_default();
    let first_word = title.split(|&byte| byte == b' ').next().unwrap_or_default();
    let is_path = title.starts_with(b"/") && is_interpreter(text::base_name(title));
    let program = text::base_name(if is_path { title } else { first_word });
    let program = program.strip_suffix(b":").unwrap_or(program);
    words.next_back();
    let name = if is_interpreter(program) { script(words) } else { None };
    match name.unwrap_or(program) {
        b"" => "?".to_owned(),
        name => text::from_bytes(name),
    }
}

/// Whether the program can be trusted to read its arguments as `python` does.
fn is_interpreter(program: &[u8]) -> bool {
    let suffixes =
        [&b"python"[..], b"platform-python", b"pypy"].map(|name| program.strip_prefix(name));
    suffixes.into_iter().flatten().any(|suffix| {
        let suffix = suffix.strip_suffix(b"-dbg").unwrap_or(suffix);
        suffix.iter().all(|byte| b"0123456789.dmtu".contains(byte))
    })
}

fn script<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    loop {
        match words.next()? {
            b"" | b"-" => return None,
            b"--" => return words.next().map(text::base_name),
            b"--check-hash-based-pycs" => drop(words.next()),
            [b'-', b'-', ..] => {}
            [b'-', flags @ ..] => {
                let Some(at) = flags.iter().position(|flag| b"cmWXQ".contains(flag)) else {
                    continue;
                };
                let attached = &flags[at + 1..];
                let value = if attached.is_empty() { words.next()? } else { attached };
                match flags[at] {
                    b'c' => return None,
                    b'm' => return Some(value),
                    _ => {}
                }
            }
            path => return Some(text::base_name(path)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_the_script_module_or_program() {
        let cases = [
            ("/usr/bin/python3|/srv/app.py|--token|secret|", "app.py"),
            ("/my envs/bin/python3.13t|-u|-X|dev|-Wignore|/venv/bin/gunicorn|app:app|", "gunicorn"),
            ("python|-m|http.server|8000|", "http.server"),
            ("python|-Bmpytest|", "pytest"),
            ("python3|-c|connect('secret')|", "python3"),
            ("python3|-uc|connect('secret')|", "python3"),
            ("python3|-|secret|", "python3"),
            ("python3|--|-odd.py|", "-odd.py"),
            ("python3|-X|", "python3"),
            ("python3|/cut/short/sec", "python3"),
            ("uwsgi|secret.ini|", "uwsgi"),
            ("python-service|secret|", "python-service"),
            ("gunicorn: worker [postgres://u:secret@db/x]|||", "gunicorn"),
            ("", "?"),
        ];
        for (arguments, expected) in cases {
            assert_eq!(from_arguments(arguments.replace('|', "\0").as_bytes()), expected);
        }
    }
}
