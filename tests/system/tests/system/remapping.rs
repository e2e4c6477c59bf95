//! Changes to QEMU's memory map, during which QEMU can send other vCPUs' MMIO to the wrong device.

use system_tests::{Guest, scratch};

use crate::driver::succeed_slowly;

/// `tests/guest/remap` changes the map and watches Linux's MMIO. An enclave spins all the while,
/// so that the emulator also holds a vCPU that only the monitor's tick can give back to Linux.
#[test]
fn changing_the_memory_map_on_one_vcpu_misdirects_no_mmio_of_another() {
    let idle_share = scratch();
    let idle_share = idle_share.path().to_str().unwrap();
    let mut guest = Guest::boot(&["--cpus=3", "--write", idle_share]);
    let output = succeed_slowly(
        &mut guest,
        &format!(
            r#"set -e
               tag=$(findmnt --noheadings --output SOURCE {idle_share})
               device=$(grep -lz "^$tag$" /sys/bus/pci/devices/*/virtio*/mount_tag)
               slot=$((16#$(sed 's/.*:\(..\)\.0.*/\1/' <<<"$device")))
               exec 3< <(exec ftxsgx-runner $BUILD/tests/exerciser.sgxs spin)
               head -n 1 <&3
               for way in ports ecam moved-ecam; do
                   insmod $BUILD/tests/remap.ko way=$way slot=$slot rounds=300
                   rmmod remap
               done
               kill $!
               cat <&3
               dmesg | grep remap:"#
        ),
    );
    assert!(output.starts_with("spinning\n"), "{output}");
    for way in ["ports", "ecam", "moved-ecam"] {
        assert!(output.contains(&format!("remap: {way}: 0 of ")), "{output}");
    }
}
