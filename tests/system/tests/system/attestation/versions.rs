//! Parts of different releases. `other_driver.ko` plays a driver with other versions.
//!
//! Its refusals stay in the kernel's log, so these tests keep out of the guests that check that log.

use std::os::unix::fs::symlink;

use super::*;

const LOAD: &str = "insmod $BUILD/tests/other_driver.ko";

#[test]
fn the_monitor_serves_the_drivers_of_all_releases() {
    for version in [1, 2] {
        let script = format!("{LOAD} protocol_version={version}; rmmod other_driver");
        home().guest.succeed(&script);
    }
}

#[test]
fn a_driver_that_does_not_fit_the_monitor_names_both_versions() {
    let offer = "and the monitor offers 1 to 2: upgrade";
    for (parameter, line) in [
        (
            "protocol_version=3",
            format!("this driver needs protocol version 3, {offer} the monitor's image"),
        ),
        (
            "protocol_version=0",
            format!("this driver needs protocol version 0, {offer} the driver"),
        ),
        (
            "protocol=0x1234",
            "the SVSM does not offer the NestedSGX protocol (0x1234): boot the NestedSGX image"
                .into(),
        ),
    ] {
        let guest = &mut home().guest;
        expect_refusal(guest.run(&format!("{LOAD} {parameter}")), "No such device");
        let log = guest.succeed("dmesg --notime --level err | tail -1");
        assert_eq!(log, format!("nestedsgx: {line}\n"));
    }
}

#[test]
fn run_passes_the_drivers_refusal_on() {
    let prefix = scratch();
    let [bin, lib] = ["bin", "lib/nestedsgx"].map(|name| prefix.path().join(name));
    for folder in [&bin, &lib] {
        fs::create_dir_all(folder).unwrap();
    }
    fs::hard_link(build("bin/nestedsgx"), bin.join("nestedsgx")).unwrap();
    for part in fs::read_dir(build("lib/nestedsgx")).unwrap() {
        let name = part.as_ref().unwrap().file_name();
        let file = match name == "nestedsgx.ko" {
            true => build("tests/other_driver.ko"),
            false => part.unwrap().path(),
        };
        symlink(file, lib.join(name)).unwrap();
    }
    let newer = "--kernel-arg=nestedsgx.protocol_version=3";
    host(
        bin.join("nestedsgx"),
        &[&"run", &"--cpus=1", &newer, &"true"],
        b"",
    )
    .expect_failure(
        "the driver refuses to load: this driver needs protocol version 3, and the monitor offers",
    );
}

#[test]
fn programs_name_both_versions_when_the_driver_lacks_a_request() {
    let guest = &mut home().guest;
    assert_eq!(guest.status()["ioctl_version"], 3);
    for (version, part) in [(1, "the driver"), (4, "this program's NestedSGX library")] {
        let mut run_on_it = |program: &str| {
            guest.run(&format!(
                "{LOAD} ioctl_version={version}; trap 'rmmod other_driver' EXIT
                 unshare --mount sh -c 'mount --bind /dev/other_driver /dev/nestedsgx; {program}'"
            ))
        };
        let words = format!(
            "the driver has ioctl version {version}, and lacks a request that this program \
             knows from version 3: upgrade {part}"
        );
        expect_refusal(run_on_it("nestedsgx-quote target-info none"), &words);
        let dcap = run_on_it("$BUILD/tests/stock-clients dcap");
        assert!(dcap.errors().contains("InterfaceUnavailable"), "{dcap:?}");
        expect_refusal(dcap, &words);
        let in_c = run_on_it("$BUILD/tests/client-cases").expect_status(0);
        assert!(in_c.errors().contains(&words), "{in_c:?}");

        // What the driver does know still works.
        let status = line(run_on_it("nestedsgx status --json"));
        assert!(status.contains(&format!("\"ioctl_version\": {version},")));
    }
}
