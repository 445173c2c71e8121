fn main() -> std::process::ExitCode {
    rocfetto::cli::main()
}
