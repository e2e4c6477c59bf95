//! EGETKEY, with its checks in Intel's order.

use nestedsgx_abi::code::{Detail, SgxError};
use sgx_isa::{AttributesFlags, Keyname};
use zerocopy::FromZeros;

use crate::arch::reg::{RBX, RCX};
use crate::arch::{KeyRequest, Secs, TargetInfo, is_zero, keypolicy, load, page_offset};
use crate::engine::Engine;
use crate::error::{Error, Result, check_sgx};
use crate::exception::Exception;
use crate::keys::{CpuSvn, Dependencies, Key, derive};
use crate::memory::Memory;
use crate::platform::{FirmwareError, Platform};
use crate::secinfo::Rights;
use crate::thread::{Progress, Thread};

/// The attributes that no mask can leave out of a key.
const ALWAYS_IN_A_KEY: u64 = AttributesFlags::INIT.bits() | AttributesFlags::DEBUG.bits();

impl<P: Platform> Thread<'_, P> {
    pub fn egetkey(&mut self, cpu: &mut P::Cpu) -> Result<Progress, Exception> {
        let Memory { engine, space, .. } = self.memory;
        let platform = &engine.platform;
        let [request_at, output_at] = [RBX, RCX].map(|index| self.context.gpr[index]);
        let request = self.memory.operand(request_at, 512, Rights::READ)?;
        let output = self.memory.operand(output_at, 16, Rights::WRITE)?;
        let request: KeyRequest = load(platform, request.page, page_offset(request_at));
        let secs: Secs = load(platform, space.secs, 0);
        if !is_well_formed(&request, &secs) {
            return Err(Exception::GP);
        }

        let code = match engine.key(cpu, &request, &secs) {
            Ok(key) => {
                platform.write_epc(output.page, page_offset(output_at), key.bytes());
                SgxError::NONE
            }
            Err(Error::Sgx(code, _)) => code,
            Err(Error::Unfinished | Error::Firmware(FirmwareError::Throttled)) => {
                return Ok(Progress::Later);
            }
            // Intel has no code for a failed firmware. This one says what is true:
            // the platform has no key for that CPUSVN.
            Err(_) => SgxError::INVALID_CPUSVN,
        };
        self.set_result(code);
        Ok(Progress::Done)
    }
}

fn is_well_formed(request: &KeyRequest, secs: &Secs) -> bool {
    let needs_kss = request.keypolicy & keypolicy::KSS != 0 || request.configsvn != 0;
    is_zero(&request.reserved1)
        && is_zero(&request.reserved2)
        && request.keypolicy & !keypolicy::ALL == 0
        && (!needs_kss || secs.has(AttributesFlags::KSS))
}

impl<P: Platform> Engine<P> {
    fn key(&self, cpu: &mut P::Cpu, request: &KeyRequest, secs: &Secs) -> Result<Key> {
        let check = |condition, code| check_sgx(condition, code, Detail::NONE);
        let name = Keyname::try_from(request.keyname)
            .map_err(|_| Error::Sgx(SgxError::INVALID_KEYNAME, Detail::NONE))?;
        let (needs, dependencies) = match name {
            Keyname::Report => return Ok(self.keys.report_key(&target(secs), request.keyid)),
            Keyname::Seal => (AttributesFlags::empty(), seal(request, secs)),
            Keyname::Einittoken => (AttributesFlags::EINITTOKENKEY, einittoken(request, secs)),
            Keyname::Provision => (AttributesFlags::PROVISIONKEY, provision(request, secs)),
            Keyname::ProvisionSeal => {
                (AttributesFlags::PROVISIONKEY, provision_seal(request, secs))
            }
        };
        let cpusvn = CpuSvn(request.cpusvn);
        check(secs.has(needs), SgxError::INVALID_ATTRIBUTE)?;
        check(self.keys.cpusvn.covers(cpusvn), SgxError::INVALID_CPUSVN)?;
        check(request.isvsvn <= secs.isvsvn, SgxError::INVALID_ISVSVN)?;
        // Intel's pseudocode checks this for the seal key alone, which would let an
        // old configuration have the provisioning seal key of a newer one.
        if matches!(name, Keyname::Seal | Keyname::ProvisionSeal) {
            check(
                request.configsvn <= secs.configsvn,
                SgxError::INVALID_ISVSVN,
            )?;
        }
        Ok(derive(&*self.sealing_root(cpu, cpusvn)?, &dependencies))
    }
}

/// The enclave, as others name it in EREPORT.
fn target(secs: &Secs) -> TargetInfo {
    TargetInfo {
        measurement: secs.mrenclave,
        attributes: [secs.attributes, secs.xfrm],
        configsvn: secs.configsvn,
        miscselect: secs.miscselect,
        configid: secs.configid,
        ..TargetInfo::new_zeroed()
    }
}

/// What all keys that outlive a boot start from.
fn common(request: &KeyRequest, secs: &Secs) -> Dependencies {
    let [flags_mask, xfrm_mask] = request.attributemask;
    Dependencies {
        keyname: request.keyname,
        isvprodid: secs.isvprodid,
        isvsvn: request.isvsvn,
        miscselect: secs.miscselect & request.miscmask,
        attributes: [
            secs.attributes & (flags_mask | ALWAYS_IN_A_KEY),
            secs.xfrm & xfrm_mask,
        ],
        cpusvn: request.cpusvn,
        mrsigner: secs.mrsigner,
        ..Dependencies::new_zeroed()
    }
}

fn einittoken(request: &KeyRequest, secs: &Secs) -> Dependencies {
    Dependencies {
        keyid: request.keyid,
        ..common(request, secs)
    }
}

fn provision(request: &KeyRequest, secs: &Secs) -> Dependencies {
    Dependencies {
        miscmask: !request.miscmask,
        attributemask: request.attributemask,
        ..common(request, secs)
    }
}

fn provision_seal(request: &KeyRequest, secs: &Secs) -> Dependencies {
    let asks = |bit| request.keypolicy & bit != 0;
    Dependencies {
        keypolicy: request.keypolicy,
        isvprodid: only_if(!asks(keypolicy::NOISVPRODID), secs.isvprodid),
        configsvn: only_if(asks(keypolicy::CONFIGID), request.configsvn),
        configid: only_if(asks(keypolicy::CONFIGID), secs.configid),
        isvfamilyid: only_if(asks(keypolicy::ISVFAMILYID), secs.isvfamilyid),
        isvextprodid: only_if(asks(keypolicy::ISVEXTPRODID), secs.isvextprodid),
        ..provision(request, secs)
    }
}

fn seal(request: &KeyRequest, secs: &Secs) -> Dependencies {
    let asks = |bit| request.keypolicy & bit != 0;
    Dependencies {
        mrenclave: only_if(asks(keypolicy::MRENCLAVE), secs.mrenclave),
        mrsigner: only_if(asks(keypolicy::MRSIGNER), secs.mrsigner),
        keyid: request.keyid,
        ..provision_seal(request, secs)
    }
}

fn only_if<T: FromZeros>(condition: bool, value: T) -> T {
    if condition { value } else { T::new_zeroed() }
}
