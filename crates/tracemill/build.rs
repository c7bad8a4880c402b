//! The viewer's page is embedded as a whole folder, whose changes Cargo would not notice.

fn main() {
    println!("cargo::rerun-if-changed=src/output/view/web");
}
