//! Forwarded ports and outbound connections. All of them stay on the loopback interface.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;

use system_tests::{Guest, PATIENCE, Process, eventually, exchange, free_port, run, scratch};

#[test]
fn there_is_no_network_by_default() {
    assert_eq!(Guest::shared(2).succeed("ls /sys/class/net"), "lo\n");
}

#[test]
fn the_network_option_lets_the_guest_connect() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let port = server.local_addr().unwrap().port();

    // QEMU turns 10.0.2.2 into the host's 127.0.0.1.
    let script =
        format!("exec 3<>/dev/tcp/10.0.2.2/{port}; echo ping >&3; cat /etc/resolv.conf - <&3");
    let folder = scratch();
    let mut process =
        Process::start(run(&folder, &["--cpus=1", "--network"]).args(["bash", "-c", &script]));
    let (mut client, _) = eventually("the guest to connect", || server.accept().ok());
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut request = [0; 5];
    client.read_exact(&mut request).unwrap();
    client.write_all(b"pong\n").unwrap();
    drop(client);

    assert_eq!(&request, b"ping\n");
    let resolver = if fs::exists("/etc/resolv.conf").unwrap() {
        "nameserver 10.0.2.3\n"
    } else {
        ""
    };
    assert_eq!(process.finish().text(), format!("{resolver}pong\n"));
}

/// Perl is part of every Debian system.
const ONE_SHOT_SERVER: &str = r#"
    use IO::Socket::INET;
    $client = IO::Socket::INET->new(LocalAddr => "127.0.0.1:2000", Listen => 1)->accept;
    local $/;
    print $client scalar reverse <$client>;
"#;

#[test]
fn a_client_that_comes_early_gets_the_last_words_of_a_server_on_loopback() {
    let (folder, port) = (scratch(), free_port());
    let mut command = run(&folder, &["--cpus=1", "--forward", &format!("{port}:2000")]);
    let mut process = Process::start(command.args(["perl", "-e", ONE_SHOT_SERVER]));

    // 0100007F is 127.0.0.1, and state 0A is LISTEN.
    let listeners = eventually("the port to open", || {
        let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
        let suffix = format!(":{port:04X} 00000000:0000 0A");
        let address = |line: &str| Some(line.split_once(&suffix)?.0.rsplit(' ').next()?.to_owned());
        Some(sockets.lines().filter_map(address).collect::<Vec<_>>()).filter(|all| !all.is_empty())
    });
    assert_eq!(listeners, ["0100007F"]);

    let request: Vec<u8> = (0..1_000_000u32).map(|i| (i % 251) as u8).collect();
    let reply = exchange(port, &request);
    process.finish().expect_status(0);
    assert!(
        reply.iter().eq(request.iter().rev()),
        "{} bytes came back",
        reply.len()
    );
}
