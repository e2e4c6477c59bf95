//! EREPORT.

use sgx_isa::{Attributes, AttributesFlags, Miscselect, Report};

use crate::arch::reg::{RBX, RCX, RDX};
use crate::arch::{Secs, TargetInfo, load, page_offset};
use crate::exception::Exception;
use crate::memory::Memory;
use crate::platform::Platform;
use crate::secinfo::Rights;
use crate::thread::Thread;

impl<P: Platform> Thread<'_, P> {
    pub fn ereport(&self) -> Result<(), Exception> {
        let Memory { engine, space, .. } = self.memory;
        let platform = &engine.platform;
        let [target_at, data_at, output_at] = [RBX, RCX, RDX].map(|index| self.context.gpr[index]);
        let target = self.memory.operand(target_at, 512, Rights::READ)?;
        let data = self.memory.operand(data_at, 128, Rights::READ)?;
        let output = self.memory.operand(output_at, 512, Rights::WRITE)?;

        let target: TargetInfo = load(platform, target.page, page_offset(target_at));
        let secs: Secs = load(platform, space.secs, 0);
        let mut report = Report {
            cpusvn: engine.keys.cpusvn.0,
            miscselect: Miscselect::from_bits_truncate(secs.miscselect),
            isvextnprodid: secs.isvextprodid,
            attributes: Attributes {
                flags: AttributesFlags::from_bits_truncate(secs.attributes),
                xfrm: secs.xfrm,
            },
            mrenclave: secs.mrenclave,
            mrsigner: secs.mrsigner,
            configid: secs.configid,
            isvprodid: secs.isvprodid,
            isvsvn: secs.isvsvn,
            configsvn: secs.configsvn,
            isvfamilyid: secs.isvfamilyid,
            reportdata: load(platform, data.page, page_offset(data_at)),
            keyid: engine.keys.report_keyid,
            ..Report::default()
        };
        report.mac = engine
            .keys
            .report_key(&target, report.keyid)
            .mac(report.mac_data());
        platform.write_epc(output.page, page_offset(output_at), report.as_ref());
        engine.counters.ereports.count();
        Ok(())
    }
}
