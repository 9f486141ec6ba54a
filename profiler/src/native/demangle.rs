//! Turns a linker's symbol into a name that a person can read in a flame graph.

use cpp_demangle::DemangleOptions;

const MAX_SYMBOL_BYTES: usize = 8192;
const MAX_NAME_BYTES: usize = 512;
/// What compilers append to the pieces and copies that they make of a function.
const PIECES: [&str; 9] =
    ["cold", "warm", "part", "isra", "constprop", "lto_priv", "llvm", "localalias", "__uniq"];

pub fn readable(symbol: &str) -> String {
    let symbol = &symbol[..symbol.floor_char_boundary(MAX_SYMBOL_BYTES)];
    let symbol = symbol.split('@').next().filter(|name| !name.is_empty()).unwrap_or(symbol);
    let symbol = without_piece(symbol);
    let mut name = Bounded(String::new());
    // A full buffer ends the demangling early, and what fitted is still the start of the name.
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        let _ = std::fmt::write(&mut name, format_args!("{rust:#}"));
    } else if let Some(Ok(cpp)) =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol))
    {
        let _ = cpp
            .structured_demangle(&mut name, &DemangleOptions::new().no_params().no_return_type());
        name.0 = without_template_arguments(&name.0);
    }
    let name = if name.0.is_empty() { symbol } else { &name.0 };
    match name.floor_char_boundary(MAX_NAME_BYTES) {
        end if end < name.len() => format!("{}…", &name[..end]),
        _ => name.to_owned(),
    }
}

/// `f.isra.0.cold` is `f`.
fn without_piece(symbol: &str) -> &str {
    let (mut function, mut rest) = (symbol, symbol);
    while let Some((before, last)) = rest.rsplit_once('.').filter(|it| !it.0.is_empty()) {
        if PIECES.contains(&last) {
            function = before;
        } else if last.is_empty() || !last.bytes().all(|byte| byte.is_ascii_digit()) {
            break;
        }
        rest = before;
    }
    function
}

/// A short symbol can stand for an enormous name.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        if self.0.len() > 8 * MAX_SYMBOL_BYTES {
            return Err(std::fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

fn without_template_arguments(name: &str) -> String {
    let mut short = String::new();
    let mut depth = 0_usize;
    for (at, character) in name.char_indices() {
        let before = name[..at].trim_end_matches(['<', '>', '-', '=']);
        let is_operator = before.ends_with("operator") && at - before.len() <= 2;
        match character {
            '<' if !is_operator => {
                short.push_str(if depth == 0 { "<>" } else { "" });
                depth += 1;
            }
            '>' if !is_operator && depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_become_short_names() {
        let cases = [
            ("deflate", "deflate"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("_PyEval_EvalFrameDefault.cold", "_PyEval_EvalFrameDefault"),
            ("list_sort_impl.isra.0.part.1", "list_sort_impl"),
            ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<>::push_back"),
            ("_ZNSt6vectorIiSaIiEE9push_backERKi.cold", "std::vector<>::push_back"),
            ("_ZNSolsEi", "std::ostream::operator<<"),
            ("_ZNKSt10unique_ptrIiSt14default_deleteIiEEptEv", "std::unique_ptr<>::operator->"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("main.coldStart", "main.coldStart"),
            ("_ZN19$LT$a..warm..C$GT$s3run17h0123456789abcdefE", "<a::warm::C>s::run"),
            ("_Znot_mangled", "_Znot_mangled"),
        ];
        for (symbol, expected) in cases {
            assert_eq!(readable(symbol), expected);
        }
    }
}
