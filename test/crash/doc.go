// Package crash holds the crash matrix. It runs the real engine, state file and kubeadm plan against a simulated
// cluster in virtual time, kills the daemon at every point of a run, resumes, and has package history judge the result.
//
// To see one point's history:
//
//	go test ./test/crash -v -run 'Matrix/after_job_install_on_w1' -history
//
// Only scripts_test.go knows the host scripts' names and arguments.
package crash
