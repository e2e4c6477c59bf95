//! The channel to the firmware, through a host that may do anything.

use std::collections::VecDeque;

use snp::message::{Envelope, Message, Vmpck};
use snp::report::Report;
use snp::request::{KeyRequest, Status};
use snp_firmware::{Chip, Firmware, Launch, LaunchSecrets};
use svsm_core::channel::{Channel, ChannelError, Host, HostError};
use svsm_core::sealing::Sealing;
use zerocopy::{FromZeros, IntoBytes};

const KEY: Vmpck = [0x5E; 32];

/// What the host does with one request.
#[derive(Clone, Copy, Debug)]
enum Step {
    Relay,
    Throttle,
    /// Passes it on, and claims that it did not.
    RelayAndThrottle,
    Fail,
    /// Claims success and writes nothing.
    Drop,
    /// Answers with the previous reply.
    Replay,
    /// Answers with the request itself.
    Reflect,
    /// Changes the byte at this offset of the reply.
    Flip(usize),
    /// Stands for faulty firmware, whose reply is authentic after this change.
    Reseal(fn(&mut Envelope, &mut [u8; 0x4C0])),
}

struct Relay {
    firmware: Firmware,
    /// When they run out, it relays.
    steps: VecDeque<Step>,
    seen: Vec<Message>,
    last_reply: Message,
}

impl Relay {
    fn sequences(&self) -> Vec<u64> {
        self.seen
            .iter()
            .map(|seen| seen.envelope().sequence)
            .collect()
    }
}

impl Host for Relay {
    fn guest_request(&mut self, request: &Message, reply: &mut Message) -> Result<(), HostError> {
        let sequence = request.envelope().sequence;
        let reused = |seen: &Message| seen.envelope().sequence == sequence && seen != request;
        assert!(!self.seen.iter().any(reused), "IV {sequence} is reused");
        self.seen.push(request.clone());

        let step = self.steps.pop_front().unwrap_or(Step::Relay);
        match step {
            Step::Throttle => return Err(HostError::Throttled),
            Step::Fail => return Err(HostError::Failed),
            Step::Drop => {}
            Step::Replay => *reply = self.last_reply.clone(),
            Step::Reflect => *reply = request.clone(),
            _ => {
                let answer = self.firmware.serve(request.clone());
                *reply = answer.map_err(|_| HostError::Failed)?;
                self.last_reply = reply.clone();
            }
        }
        match step {
            Step::RelayAndThrottle => return Err(HostError::Throttled),
            Step::Flip(offset) => reply.as_mut_bytes()[offset] ^= 1,
            Step::Reseal(change) => {
                let mut envelope = reply.envelope();
                let mut payload = reply.open(&KEY).unwrap().try_into().unwrap();
                change(&mut envelope, &mut payload);
                *reply = Message::seal(&KEY, envelope, &payload);
            }
            _ => {}
        }
        Ok(())
    }
}

fn connect(steps: &[Step]) -> (Channel, Relay) {
    let chip = Chip {
        secret: [1; 32],
        tcb: Chip::DEFAULT_TCB,
    };
    let launch = Launch {
        policy: 0x3_0000,
        measurement: [2; 48],
        host_data: [0; 32],
        owner: None,
    };
    let mut secrets = LaunchSecrets::new_zeroed();
    secrets.vmpck[0] = KEY;
    let relay = Relay {
        firmware: Firmware::launch(chip, &launch, secrets).unwrap(),
        steps: steps.iter().copied().collect(),
        seen: Vec::new(),
        last_reply: Message::new_zeroed(),
    };
    (Channel::new(KEY.into()), relay)
}

/// Asks for the key of a microcode version.
fn key(channel: &mut Channel, host: &mut Relay, microcode: u8) -> Result<[u8; 32], ChannelError> {
    let mut request = KeyRequest::new_zeroed();
    (request.fields, request.tcb.0[7]) = (0x29, microcode);
    channel.derive_key(host, request).map(|key| *key)
}

fn undisturbed_key(microcode: u8) -> Result<[u8; 32], ChannelError> {
    let (mut channel, mut host) = connect(&[]);
    Ok(key(&mut channel, &mut host, microcode).unwrap())
}

#[test]
fn requests_take_the_odd_sequence_numbers() {
    let (mut channel, mut host) = connect(&[]);
    let report = channel.report(&mut host, &[7; 64]).unwrap();
    assert_eq!((report.vmpl, report.report_data), (0, [7; 64]));
    assert_eq!(key(&mut channel, &mut host, 1), undisturbed_key(1));
    assert_ne!(key(&mut channel, &mut host, 2), undisturbed_key(1));
    assert_eq!(host.sequences(), [1, 3, 5]);
}

#[test]
fn a_throttled_request_is_sent_again_as_it_was() {
    let (mut channel, mut host) = connect(&[Step::Throttle; 2]);
    let answers = [(); 3].map(|()| key(&mut channel, &mut host, 1));
    let throttled = Err(ChannelError::Throttled);
    assert_eq!(answers, [throttled, throttled, undisturbed_key(1)]);
    assert_eq!(host.sequences(), [1, 1, 1]);
}

#[test]
fn another_request_waits_for_the_throttled_one_and_gets_its_own_answer() {
    let (mut channel, mut host) = connect(&[Step::Throttle; 2]);
    let answers = [1, 2, 2].map(|microcode| key(&mut channel, &mut host, microcode));
    let throttled = Err(ChannelError::Throttled);
    assert_eq!(answers, [throttled, throttled, undisturbed_key(2)]);
    assert_eq!(host.sequences(), [1, 1, 1, 3]);
}

#[test]
fn a_refusal_gives_no_key_and_keeps_the_channel() {
    let (mut channel, mut host) = connect(&[]);
    let refused = Err(ChannelError::Refused(Status::INVALID_PARAM));
    assert_eq!(key(&mut channel, &mut host, 255), refused);
    assert_eq!(key(&mut channel, &mut host, 1), undisturbed_key(1));
}

#[test]
fn any_other_failure_closes_the_channel_for_good() {
    for step in [
        Step::Fail,
        Step::Drop,
        Step::Replay,
        Step::Reflect,
        Step::Flip(0x00),
        Step::Flip(0x36),
        Step::Flip(0x100),
        Step::Reseal(|envelope, _| envelope.sequence += 2),
        Step::Reseal(|envelope, _| envelope.kind = 4),
        Step::Reseal(|envelope, _| envelope.version = 2),
        Step::Reseal(|envelope, _| envelope.vmpck = 2),
        // The report's size, its VMPL and its data.
        Step::Reseal(|_, payload| payload[0x04] ^= 1),
        Step::Reseal(|_, payload| payload[0x50] ^= 1),
        Step::Reseal(|_, payload| payload[0x70] ^= 1),
    ] {
        let (mut channel, mut host) = connect(&[Step::Relay, step]);
        let answers = [(); 3].map(|()| channel.report(&mut host, &[7; 64]).err());
        let closed = Some(ChannelError::Closed);
        assert_eq!(answers, [None, closed, closed], "{step:?}");
        assert_eq!(host.sequences(), [1, 3], "{step:?}");
    }
}

/// [`Relay`] itself checks the IVs.
#[test]
fn no_host_gets_an_iv_reused_or_a_wrong_key_accepted() {
    use Step::{Fail, Relay, RelayAndThrottle, Replay, Throttle};
    const STEPS: [Step; 5] = [Relay, Throttle, RelayAndThrottle, Fail, Replay];
    let expected = [0, 1].map(undisturbed_key);
    for script in 0..STEPS.len().pow(4) {
        let steps = [1, 5, 25, 125].map(|place| STEPS[script / place % STEPS.len()]);
        let (mut channel, mut host) = connect(&steps);
        for microcode in [0, 1, 1, 0] {
            let answer = key(&mut channel, &mut host, microcode);
            assert!(
                answer.is_err() || answer == expected[usize::from(microcode)],
                "{steps:?}"
            );
        }
    }
}

#[test]
fn the_root_is_bound_to_the_measurement_or_else_to_the_owners_family() {
    const OLDER: [u8; 16] = [3, 0, 0, 0, 0, 0, 23, 200, 1, 2, 0, 0, 0, 0, 0, 0];
    let request = |fields| KeyRequest {
        fields,
        guest_svn: 0x201,
        tcb: snp::tcb::TcbVersion::milan(3, 0, 23, 200),
        ..KeyRequest::new_zeroed()
    };
    let mut report = Report::new_zeroed();
    assert_eq!(
        Sealing::new(&report).root_request(OLDER),
        Some(request(0x29))
    );

    report.id_key_digest[0] = 1;
    (report.committed_tcb, report.guest_svn) = (Chip::DEFAULT_TCB, 0x305);
    let signed = Sealing::new(&report);
    assert_eq!(signed.root_request(OLDER), Some(request(0x35)));
    assert_eq!(signed.root_request([1; 16]), None);
    assert_eq!(
        signed.security_version(),
        [4, 0, 0, 0, 0, 0, 24, 219, 5, 3, 0, 0, 0, 0, 0, 0]
    );
}
