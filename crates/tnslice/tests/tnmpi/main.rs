//! `tnmpi` under the launcher, against a naive sum.

mod arrays;
mod checkpoints;
mod circuits;
mod exponents;
mod folder;
mod gpu;
#[path = "../contraction/naive.rs"]
mod naive;
mod outputs;
mod refusals;
mod results;
mod sharing;
mod state_vector;

use std::process::ExitCode;
use std::time::Duration;

/// For all tests together, which take seconds.
const PATIENCE: Duration = Duration::from_secs(600);

macro_rules! tests {
    ($($test:path,)*) => { [$((stringify!($test), $test as fn())),*] };
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1).peekable();
    if arguments.next_if_eq(folder::AS_MPIEXEC).is_some() {
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL)).unwrap();
        return rankwire_launcher::run("mpiexec", arguments);
    }
    std::thread::spawn(|| {
        std::thread::sleep(PATIENCE);
        eprintln!("a job has hung");
        std::process::exit(1);
    });
    let filter = arguments.filter_map(|argument| argument.into_string().ok()).find(|word| !word.starts_with('-'));
    let tests = tests![
        results::every_mode_gives_the_naive_sum_on_one_to_five_ranks,
        results::a_network_saved_another_way_gives_the_same_result,
        results::scaling_mode_plans_alike_on_any_number_of_ranks,
        results::scaling_mode_says_when_refining_would_pay,
        results::a_written_plan_runs_as_it_was_reported,
        results::planning_alone_reports_a_plan_that_could_never_run,
        results::npy_files_have_numpys_header,
        results::idle_ranks_get_one_warning,
        results::the_bar_is_drawn_only_for_a_terminal,
        results::threads_are_shared_out_unless_set,
        results::an_output_of_several_pieces_is_summed_whole,
        results::the_target_size_bounds_a_single_tensor_and_a_refined_plan,
        outputs::an_output_never_overwrites_another_file_of_the_run,
        outputs::an_output_is_replaced_whole_through_its_link,
        checkpoints::a_run_that_finishes_no_slice_fails,
        checkpoints::a_stopped_run_warns_of_an_earlier_result,
        checkpoints::slices_run_during_meetings_count_once,
        checkpoints::a_stopped_run_resumes_on_any_number_of_ranks,
        checkpoints::a_run_in_single_precision_resumes,
        checkpoints::a_killed_run_keeps_each_finished_slice_once,
        checkpoints::a_checkpoint_never_meets_other_inputs,
        checkpoints::version_1_still_opens,
        checkpoints::version_3_still_opens,
        sharing::the_bits_are_the_same_on_any_ranks_and_after_any_stops,
        sharing::a_slow_rank_gives_slices_away_outside_scaling_mode,
        sharing::the_estimate_follows_the_work_that_a_rank_has,
        exponents::every_mode_and_type_gives_the_right_exponent,
        exponents::ranks_with_sums_of_very_different_size_add_up,
        exponents::a_checkpoint_keeps_the_exponent,
        exponents::version_2_of_the_checkpoint_still_opens,
        exponents::a_result_that_the_output_cannot_hold_is_reported_and_not_written,
        arrays::every_format_gives_the_naive_sum_in_its_own_type,
        arrays::a_wrong_type_shape_or_order_is_refused,
        arrays::a_result_is_saved_in_the_format_of_its_name,
        circuits::random_circuits_agree_with_a_state_vector,
        circuits::every_gate_agrees_with_qiskit_or_cirq,
        circuits::a_circuit_written_another_way_gives_the_same_state,
        circuits::networks_have_no_needless_legs_or_gates,
        circuits::a_deep_circuit_needs_no_more_than_a_state_vector,
        circuits::a_list_costs_little_more_than_its_strings_alone,
        circuits::a_bad_circuit_is_refused_with_its_line,
        circuits::a_bad_question_gets_one_message,
        refusals::bad_input_gets_one_message,
        refusals::files_that_ranks_see_differently,
        gpu::asking_for_a_gpu_that_is_not_there_gets_one_message,
    ];
    let with_gpu = tests![
        gpu::every_mode_and_type_gives_the_naive_sum,
        gpu::a_checkpoint_moves_between_the_cpu_and_a_gpu,
        gpu::slices_are_sized_to_the_memory_that_ranks_share,
        gpu::a_plan_that_does_not_fit_is_refused,
    ];
    let gpus = tnslice::exec::Gpu::count();
    let mut status = ExitCode::SUCCESS;
    for (name, test) in
        tests.iter().chain(&with_gpu).filter(|(name, _)| name.contains(filter.as_deref().unwrap_or_default()))
    {
        if let (Err(error), true) = (&gpus, with_gpu.iter().any(|(other, _)| other == name)) {
            println!("test {name} ... skipped, since {error}");
            continue;
        }
        let passed = std::panic::catch_unwind(test).is_ok();
        println!("test {name} ... {}", if passed { "ok" } else { "FAILED" });
        status = if passed { status } else { ExitCode::FAILURE };
    }
    status
}
