#include "kernel-bridge/linux/kernel_facts.h"

#include <bpf/btf.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

DEFINE_CLEANUP(btf_cleanup, struct btf *, btf__free)

static long member_offset(const struct btf *btf, const struct btf_type *type, const char *name)
{
	for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = btf_members(type) + i;
		long offset = btf_member_bit_offset(type, i) / 8;
		if (strcmp(btf__name_by_offset(btf, member->name_off), name) == 0)
			return offset;
		long inner = member->name_off
				     ? -1
				     : member_offset(btf, btf__type_by_id(btf, member->type), name);
		if (inner >= 0)
			return offset + inner;
	}
	return -1;
}

// Returns the offset of a per-CPU variable, or of its member; -1 if there is none.
static long per_cpu_offset(const struct btf *btf, const struct btf_type *section, const char *name,
			   const char *member)
{
	for (int i = 0; i < btf_vlen(section); i++) {
		const struct btf_var_secinfo *place = btf_var_secinfos(section) + i;
		const struct btf_type *variable = btf__type_by_id(btf, place->type);
		if (strcmp(btf__name_by_offset(btf, variable->name_off), name) != 0)
			continue;
		long inner =
			member ? member_offset(btf, btf__type_by_id(btf, variable->type), member)
			       : 0;
		return inner < 0 ? -1 : place->offset + inner;
	}
	return -1;
}

static struct per_cpu_offsets find_per_cpu_offsets(const struct btf *btf)
{
	int id = btf__find_by_name_kind(btf, ".data..percpu", BTF_KIND_DATASEC);
	if (id < 0)
		return (struct per_cpu_offsets){ 0 };
	const struct btf_type *section = btf__type_by_id(btf, id);
	long run_queue = per_cpu_offset(btf, section, "runqueues", NULL);
	long network = per_cpu_offset(btf, section, "softnet_data", NULL);
	long count = per_cpu_offset(btf, section, "__preempt_count", NULL);
	if (count < 0) // from 6.2 to 6.14; arm64 has neither, and needs neither
		count = per_cpu_offset(btf, section, "pcpu_hot", "preempt_count");
	if (run_queue < 0 || network < 0)
		return (struct per_cpu_offsets){ 0 };
	return (struct per_cpu_offsets){ count - run_queue, network - run_queue };
}

struct kernel_types kernel_read_types(void)
{
	AUTO(btf_cleanup) struct btf *btf = btf__load_vmlinux_btf();
	if (!btf)
		return (struct kernel_types){ 0 };
	return (struct kernel_types){
		.per_cpu_offsets = find_per_cpu_offsets(btf),
		.is_recent = btf__find_by_name_kind(btf, "btf_trace_csd_queue_cpu",
						    BTF_KIND_TYPEDEF) > 0,
	};
}

struct address_range kernel_scheduler_text(void)
{
	struct address_range text = { 0 };
	AUTO(file_cleanup) FILE *symbols = fopen("/proc/kallsyms", "re");
	char line[1024];
	while (symbols && !text.end && fgets(line, sizeof(line), symbols)) {
		if (strstr(line, " __sched_text_start\n"))
			text.start = strtoull(line, NULL, 16);
		else if (strstr(line, " __sched_text_end\n"))
			text.end = strtoull(line, NULL, 16);
	}
	return text;
}
