//! The HTML page of a real recording, in a browser.

use pyebpf_tests::{Scratch, any_python, check_page};

#[test]
fn the_page_has_the_same_figures_as_folded_text() {
    let scratch = Scratch::new();
    let flags = "--timeline -o out.html -o out.folded";
    scratch.launch(flags, &any_python().workload("order.py")).exited(0);
    check_page(&scratch, "recording.js");
}
