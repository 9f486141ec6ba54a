fn main() -> std::process::ExitCode {
    pyebpf::cli::main()
}
