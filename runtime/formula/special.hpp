#pragma once

// Special functions. Outside its domain each gives NaN.
namespace sepset::formula::special {

inline constexpr double kLogRootTwoPi = 0.91893853320467274178;

double log_gamma(double x);  // of its absolute value
// The derivative of log_gamma of order n + 1.
double polygamma(double x, double n);
double softplus(double x);
double normal_cdf(double x);
double log_normal_cdf(double x);
double student_cdf(double x, double degrees);
double gamma_cdf(double x, double shape);
// These keep their digits where the probability is too small for a double.
double log_gamma_cdf(double x, double shape);
double log_gamma_tail(double x, double shape);
double log_beta_cdf(double x, double a, double b);

}  // namespace sepset::formula::special
