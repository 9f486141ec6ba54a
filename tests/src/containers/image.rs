//! The test image: Python at a path that the machine lacks, and the programs in `/app`.

use super::Host;
use crate::workloads;

pub(super) const NAME: &str = "localhost/pyebpf:test";

/// The root file system, unpacked.
pub(super) const ROOT: &str = "/run/image/root";

/// The same in the format of `docker save`, which every engine loads without a registry.
pub(super) const ARCHIVE: &str = "/run/image/archive.tar";

pub(super) fn build(host: &Host) {
    let workloads = workloads();
    let workloads = workloads.display();
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    host.run(&format!(
        r#"
        mkdir /run/image
        cd /run/image
        cp -a "$BASE" {ROOT}
        install -D '{workloads}/rig.py' {ROOT}/app/rig.py
        for name in web batch visitor; do
            install '{workloads}/contained.py' {ROOT}/app/$name.py
        done
        gcc -shared -fPIC -o {ROOT}/opt/image/lib/libimage.so '{workloads}/contained.c'

        tar -cf layer.tar -C {ROOT} .
        digest=$(sha256sum layer.tar | cut -d' ' -f1)
        echo '{{"architecture": "{architecture}", "os": "linux", "config": {{"Env": ["PATH=/bin"]}},
            "rootfs": {{"type": "layers", "diff_ids": ["sha256:'$digest'"]}}}}' >config.json
        echo '[{{"Config": "config.json", "RepoTags": ["{NAME}"], "Layers": ["layer.tar"]}}]' \
            >manifest.json
        tar -cf {ARCHIVE} manifest.json config.json layer.tar
        "#
    ));
}
