//! Debug files are fetched from a debuginfod server, and only when that is asked for.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use pyebpf_tests::{Scratch, system_program};

use super::library::{BUILD_ID, FLAGS, STRIPPED, WITH_DWARF};
use super::library::{assert_chain, calling, finish, split_chain};

/// Serves one debug file on the loopback interface. Returns its URL, and the requests as they come.
fn serve(debug_file: Vec<u8>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let known = request.starts_with(&format!("GET /buildid/{BUILD_ID}/debuginfo "));
            let (status, body) =
                if known { ("200 OK", &debug_file[..]) } else { ("404 Not Found", &[][..]) };
            let length = body.len();
            let head = format!("HTTP/1.0 {status}\r\nContent-Length: {length}\r\n\r\n");
            // Either listener may have gone.
            let _ = sender.send(request);
            let _ = client.write_all(&[head.as_bytes(), body].concat());
        }
    });
    (url, requests)
}

#[test]
fn the_server_is_asked_only_with_the_flag() {
    if system_program("debuginfod-find").is_none() {
        return;
    }
    let scratch = Scratch::new();
    let library = split_chain(&scratch);
    let (url, requests) = serve(fs::read(scratch.path("chain.debug")).unwrap());
    let profile = |flag| {
        let mut pyebpf = scratch.pyebpf_on(&format!("{FLAGS} {flag}"), &calling(&library));
        finish(&scratch, pyebpf.env("DEBUGINFOD_URLS", &url))
    };

    assert_chain(&profile(""), STRIPPED);
    assert_eq!(requests.try_recv().ok(), None);

    assert_chain(&profile("--debuginfod"), WITH_DWARF);
    assert!(requests.try_iter().any(|request| request.contains(BUILD_ID)));
}
