-- A site that gives out whole nodes, and wants no other way of sizing a job.
function slurm_job_submit(job, partitions, user)
    if job.min_mem_per_node ~= nil then
        slurm.log_user("--mem is not allowed here")
        return slurm.ERROR
    end
    if job.ntasks_per_node == 1 then
        slurm.log_user("--ntasks-per-node=1 is not allowed here")
        return slurm.ERROR
    end
    return slurm.SUCCESS
end

function slurm_job_modify(job, record, partitions, user)
    return slurm.SUCCESS
end
