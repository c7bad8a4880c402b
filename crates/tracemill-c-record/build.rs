//! The shared library has a name that programs can find it by, and stays loaded: threads and exits call into it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtracemill_record.so,-z,nodelete");
    }
}
