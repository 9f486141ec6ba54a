//! What native frames are called, from a library's own symbols and DWARF.

use std::fs;

use pyebpf_tests::{Scratch, workloads};

use super::library::{WITH_DWARF, WITH_SYMBOLS};
use super::library::{assert_chain, compile, corrupt, loss, profile_calls};

#[test]
fn names_are_demangled_and_short_and_pieces_are_folded_into_their_function() {
    let scratch = Scratch::new();
    let library = compile(&scratch, "mangled.cpp", "libmangled.so", "");
    profile_calls(&scratch, "", &library).assert_share(0.9, |stack| {
        let names = stack.names_in("libmangled.so");
        let Some((cpp, callers)) = names.split_last() else { return false };
        callers == ["entry", "parse", "scan", "check", "shape::Circle::area", "shape::mesh::refine"]
            && cpp.starts_with("geometry::Grid")
            && cpp.ends_with("::fill")
            && cpp.len() < 60
    });
}

#[test]
fn an_inlined_function_is_a_frame_of_its_own() {
    let scratch = Scratch::new();
    for flags in ["-gdwarf-4", "-gdwarf-5", "-g -gz"] {
        println!("== {flags}");
        let library = compile(&scratch, "chain.c", "libchain.so", flags);
        assert_chain(&profile_calls(&scratch, "", &library), WITH_DWARF);
    }
}

#[test]
fn native_lines_are_those_of_the_calls() {
    let source = fs::read_to_string(workloads().join("native/chain.c")).unwrap();
    let spell = |name| {
        let index = source.lines().position(|line| line.ends_with(&format!("/* in {name} */")));
        format!("{name} (chain.c:{})", index.unwrap() + 1)
    };
    let expected: Vec<_> = WITH_DWARF.iter().map(spell).collect();
    let scratch = Scratch::new();
    let library = compile(&scratch, "chain.c", "libchain.so", "-g");
    profile_calls(&scratch, "--native-lines", &library).assert_share(0.9, |stack| {
        stack.frames.iter().filter(|f| f.file == "chain.c").map(|f| &f.text).eq(&expected)
    });

    compile(&scratch, "chain.c", "libchain.so", "");
    assert_chain(&profile_calls(&scratch, "--native-lines", &library), WITH_SYMBOLS);
}

#[test]
fn corrupt_dwarf_is_counted_and_leaves_the_symbols() {
    let scratch = Scratch::new();
    for section in [".debug_info", ".debug_abbrev"] {
        println!("== {section}");
        let library = compile(&scratch, "chain.c", "libchain.so", "-g");
        corrupt(&scratch, "libchain.so", section);
        assert_chain(&profile_calls(&scratch, "", &library), WITH_SYMBOLS);
        assert!(loss(&scratch, "debug_data_skipped") > 0);
    }
}
