//! The answer to each request.

use std::io;

use nestedsgx_client::{Certificates, Device, Report, TargetInfo, explain};

use crate::complain;
use crate::wire::{
    Answer, Error, GetQuote, InitQuote, Keys, Number, Question, Quote, Status, Target,
};

/// Intel's `sgx_att_key_id_ext_t`: its size, and the offsets of two fields.
const KEY_ID_SIZE: usize = 256;
const MRSIGNER_LENGTH: usize = 4;
const ALGORITHM: usize = 154;
/// What comes before the IDs in Intel's `sgx_ql_att_key_id_list_t`.
const KEY_LIST_HEADER_SIZE: usize = 8;
const ECDSA_P256: u8 = 2;
const ECDSA_P384: u8 = 3;

/// Intel names its attestation key by a SHA-256. Ours shows only in a quote, so the name is zeros.
const PUBLIC_KEY_ID: [u8; 32] = [0; _];

/// Intel's `sgx_qe_report_info_t` has a nonce and a TARGETINFO, and then room for a report.
const QE_REPORT: usize = 16 + size_of::<TargetInfo>();

pub fn answer(question: Option<Question>) -> Answer {
    match question {
        Some(question) => serve(&question).unwrap_or_else(|error| question.refuse(error)),
        None => Answer::Unknown(Status {
            error: Error::ServiceUnavailable as u32,
        }),
    }
}

fn serve(question: &Question) -> Result<Answer, Error> {
    let number = |value| Number {
        error: 0,
        value: Some(value),
    };
    let keys = |ids| Keys {
        error: 0,
        ids: Some(ids),
    };
    Ok(match question {
        Question::GetSupportedAttKeyIdNum(()) => Answer::GetSupportedAttKeyIdNum(number(1)),
        Question::GetSupportedAttKeyIds(room) => {
            require(room.size as usize >= KEY_ID_SIZE)?;
            Answer::GetSupportedAttKeyIds(keys(own_key_id()))
        }
        Question::SelectAttKeyId(list) => Answer::SelectAttKeyId(keys(select(list.id.as_deref())?)),
        Question::InitQuoteEx(request) => Answer::InitQuoteEx(target(request)?),
        Question::GetQuoteSizeEx(key) => {
            check_key_id(key.id.as_deref())?;
            let size = Certificates::configured().quote_size().map_err(failure)?;
            Answer::GetQuoteSizeEx(number(size as u32))
        }
        Question::GetQuoteEx(request) => Answer::GetQuoteEx(quote(request)?),
        _ => return Err(Error::ServiceUnavailable),
    })
}

fn target(request: &InitQuote) -> Result<Target, Error> {
    check_key_id(request.key_id.as_deref())?;
    let size = PUBLIC_KEY_ID.len() as u64;
    require(!request.wants_public_key_id || request.room >= size)?;
    Ok(Target {
        error: 0,
        target_info: Some(open()?.target_info().map_err(failure)?.into()),
        public_key_id_size: Some(size),
        public_key_id: request.wants_public_key_id.then(|| PUBLIC_KEY_ID.into()),
    })
}

fn quote(request: &GetQuote) -> Result<Quote, Error> {
    check_key_id(request.key_id.as_deref())?;
    let report = <&Report>::try_from(&request.report[..]).map_err(|_| Error::Parameter)?;
    // The monitor makes no report about a quote. Fortanix's client always asks for one, so it
    // gets zeros, which no enclave can mistake for a report with a right MAC.
    let mut qe_report_info = request.qe_report_info.clone();
    if let Some(info) = &mut qe_report_info {
        require(info.len() == QE_REPORT + size_of::<Report>())?;
        info[QE_REPORT..].fill(0);
    }
    let quote = open()?.quote(report).map_err(failure)?;
    require(quote.len() <= request.room as usize)?;
    Ok(Quote {
        error: 0,
        quote: Some(quote),
        qe_report_info,
    })
}

/// It claims P-256, because that is what clients look for when they want a DCAP quote.
fn own_key_id() -> Vec<u8> {
    let mut id = vec![0; KEY_ID_SIZE];
    (id[MRSIGNER_LENGTH], id[ALGORITHM]) = (32, ECDSA_P256);
    id
}

/// Any ECDSA key stands for the monitor's: Gramine, for one, names Intel's quoting enclave.
fn check_key_id(id: Option<&[u8]>) -> Result<(), Error> {
    let Some(id) = id else { return Ok(()) };
    match id.get(ALGORITHM..ALGORITHM + 4) {
        Some([ECDSA_P256 | ECDSA_P384, 0, 0, 0]) => Ok(()),
        Some(_) => Err(Error::UnsupportedAttKeyId),
        None => Err(Error::Parameter),
    }
}

fn select(list: Option<&[u8]>) -> Result<Vec<u8>, Error> {
    let Some(list) = list.filter(|list| !list.is_empty()) else {
        return Ok(own_key_id());
    };
    let ids = list.get(KEY_LIST_HEADER_SIZE..).ok_or(Error::Parameter)?;
    ids.chunks_exact(KEY_ID_SIZE)
        .find(|id| check_key_id(Some(id)).is_ok())
        .map(<[u8]>::to_vec)
        .ok_or(Error::UnsupportedAttKeyId)
}

fn require(condition: bool) -> Result<(), Error> {
    condition.then_some(()).ok_or(Error::Parameter)
}

/// The device is open only during a request, so that the driver can be unloaded.
fn open() -> Result<Device, Error> {
    Device::open().map_err(|error| {
        complain(format_args!("cannot open {}: {error}", Device::PATH));
        Error::NoDevice
    })
}

fn failure(error: io::Error) -> Error {
    let code = match error.raw_os_error() {
        Some(libc::EBADMSG) => Error::InvalidReport,
        Some(libc::ETIMEDOUT) => Error::Busy,
        Some(_) => Error::Unexpected,
        None if nestedsgx_client::is_version_mismatch(&error) => Error::NoDevice,
        // Only the certificates give other errors that are not the system's.
        None => Error::AttKeyCertDataInvalid,
    };
    complain(explain(error));
    code
}
